// The pictures, the timeline and the hazards being drawn, for a case or for a whole recording.

import { $, act, ask, clamp, clock, element, numbers, say, state } from "./common.js";
import { Player } from "./player.js";
import { Tiles } from "./tiles.js";
import { Timeline } from "./timeline.js";

const FIRST_LENGTH_S = 0.1;
/** An answer that comes sooner after a case was drawn was meant for the one before. */
const SEEN_MS = 400;

/** `owner` is the view in use, which is told of the time, of edits and of a removal. */
export const editor = { owner: null, draft: null };
let seeing = null;

const endInputs = new WeakMap();
const tiles = new Tiles($("viewer"), chooseSource);

export const timeline = new Timeline($("timeline"), {
  onSeek: goTo,
  onDrag: (draft, hazard, moved) => act(async () => {
    const { span = [] } = timeline.shown;
    for (const edge of ["start", "end"]) {
      if (moved.includes(hazard[edge]) && !span.includes(hazard[edge])) hazard[edge] = await frameTime(hazard[edge]);
    }
    draft.finishEdit();
    showDraft();
  }),
  onRemove: (time) => act(() => remove(editor.draft.at(time))),
});

export const player = new Player({
  onTime(time) {
    const { growing } = editor.draft;
    if (growing && time > growing.end && time - growing.end < 5) {
      growing.end = time;
      endInputs.get(growing)?.setAttribute("value", time.toFixed(2));
      timeline.drawLane();
    }
    editor.owner.onTime?.(time);
    timeline.setTime(time);
  },
  onFrame(frame) {
    tiles.draw(frame, clock(player.time));
    if (frame) startSeeing();
    document.body.dataset.time = frame ? player.time : "";
  },
  onEnd(error) {
    setPlaying(false);
    if (error) startSeeing();
    else editor.owner.onEnd?.();
  },
});

addEventListener("storage", ({ key }) => {
  if (key !== editor.draft?.key) return;
  editor.draft.load();
  if (editor.owner) showDraft();
});
// A hazard that is still growing has not been stored at its present length.
addEventListener("pagehide", () => editor.draft?.growing && editor.draft.finishEdit());

function startSeeing() {
  seeing ??= setTimeout(() => document.body.toggleAttribute("data-seen", true), SEEN_MS);
}

export const wasSeen = () => document.body.hasAttribute("data-seen");

/** `shown` is what the timeline draws, with its cameras. */
export function edit(owner, shown, draft, reel, time) {
  Object.assign(editor, { owner, draft });
  if (player.speed > reel.fastest) setSpeed(reel.fastest);
  tiles.show(shown.cameras, shown.pictured);
  timeline.show(shown, draft);
  setBlind(reel.blind);
  player.show(reel, time);
  showDraft();
}

export function closeEditor() {
  setPlaying(false);
  editor.draft?.finishEdit();
  clearTimeout(seeing);
  document.body.removeAttribute("data-seen");
  editor.owner = seeing = null;
  player.show(null);
}

export function setBlind(blind) {
  tiles.blind = document.body.classList.toggle("blind", blind);
  tiles.redraw();
  timeline.draw();
}

export function setPlaying(playing) {
  const was = player.playing;
  player.playing = playing;
  $("play-word").textContent = playing ? "Pause" : "Play";
  if (was === playing || !player.reel) return;
  player.seek(player.time);
  editor.owner.onPlaying?.(playing);
}

export function setSpeed(speed) {
  player.speed = speed;
  $("speed-word").textContent = `${speed}×`;
}

// Playback waits for every picture, so it may be slower than was asked.
let paced = null;
setInterval(() => {
  const { playing, speed, time, reel } = player, now = performance.now();
  const steady = playing && paced?.playing && paced.speed === speed && paced.reel === reel && time >= paced.time;
  const reached = steady ? (1000 * (time - paced.time)) / (now - paced.now) : speed;
  $("speed-reached").textContent = reached < 0.8 * speed ? ` (now ${reached.toFixed(1)}×)` : "";
  paced = { playing, speed, time, reel, now };
}, 2000);

export function goTo(time) {
  setPlaying(false);
  player.settle(time);
}

async function frameTime(time, settled) {
  const { spans } = player.reel;
  return clamp(await player.frameTime(time, settled), spans[0][0], spans.at(-1)[1]);
}

/** Put a hazard's start or end on the frame that is on show. */
export function setEdge(edge) {
  const { draft } = editor, { time: pressed, playing } = player, { span, view } = timeline.shown;
  act(async () => {
    if (draft !== editor.draft) return;
    const time = await frameTime(pressed, true);
    if (edge === "start" && span) draft.startAt(time, time < span[1] ? span[1] : view[1]);
    else if (edge === "start") {
      const end = Math.min(Math.max(player.time, time + FIRST_LENGTH_S), player.reel.spans.at(-1)[1]);
      draft.growing = draft.startAt(time, end) ?? draft.growing;
      // A late start gives the detector more time than it had.
      if (playing) say("A press during playback comes late. Pause, step back to the hazard's first picture with ←, and press S again.");
      else if (draft.growing) say("Press E on the first picture without the hazard.");
    } else if (draft.endAt(time, span && (time > span[0] ? span[0] : view[0]))) say("");
    else say("No hazard is near. Press S where it starts.");
    draft.finishEdit();
    showDraft();
  });
}

/** For the hazard at the playhead, or the only one that is not yet saved. */
export function chooseSource(source) {
  const { draft } = editor, { added } = draft;
  const hazard = draft.at(player.time) ?? (added.length === 1 ? added[0] : null);
  if (!hazard || !source || state.sources.length < 2) return;
  hazard.source = source;
  draft.finishEdit();
  showDraft();
}

/** The hazards with their sources, or null. The one that scored best is not assumed. */
export async function withSources(hazards) {
  const choices = state.sources.map((name, index) => [`${index + 1}`, name, name]), named = [];
  for (const hazard of hazards) {
    let { source } = hazard;
    if (!state.sources.includes(source)) source = "";
    if (!source && choices.length > 1) {
      const { time } = player;
      goTo(Math.min(hazard.start + 0.3, (hazard.start + hazard.end) / 2));
      const question = `Which source should see the hazard from ${numbers([hazard.start, hazard.end])}?`;
      source = await ask(question, [], [...choices, ["0", "Cannot tell", ""]]);
      player.seek(time);
      if (source === null) return null;
    }
    named.push({ ...hazard, source });
  }
  return named;
}

async function remove(hazard) {
  if (!hazard || (await editor.owner.onRemove?.(hazard))) return;
  editor.draft.remove(hazard);
  showDraft();
}

export function showDraft() {
  const { draft } = editor, [first, last] = timeline.shown.view;
  const listed = draft.hazards.filter((each) => (each.end >= first && each.start <= last) || !draft.isSaved(each));
  timeline.drawLane();
  // A number that is being typed must not be swept away.
  if (!$("hazards").contains(document.activeElement) || document.activeElement.tagName === "BUTTON") {
    $("hazards").replaceChildren(...listed.map(hazardRow));
  }
  $("no-hazards").hidden = listed.length > 0;
  editor.owner.onEdit();
}

function hazardRow(hazard) {
  const { draft } = editor, row = element("li"), { spans } = player.reel;
  const changed = (control) => {
    control.blur();
    draft.finishEdit();
    showDraft();
  };
  const [start, end] = ["start", "end"].map((edge) => {
    const input = element("input", "", { type: "number", step: "any", defaultValue: Number(hazard[edge].toFixed(3)), ariaLabel: edge });
    input.onchange = () => {
      const typed = { ...hazard, [edge]: clamp(input.valueAsNumber, spans[0][0], spans.at(-1)[1]) };
      if (typed.end - typed.start >= 0.01) Object.assign(hazard, typed);
      else say("A hazard must end after its start.");
      goTo(hazard[edge]);
      changed(input);
    };
    return input;
  });
  endInputs.set(hazard, end);
  const source = element("select", "", { ariaLabel: "source", hidden: state.sources.length < 2 });
  source.append(new Option("source?", ""), ...state.sources.map((name) => new Option(name, name)));
  source.value = hazard.source;
  source.onchange = () => changed(source, (hazard.source = source.value));
  const button = element("button", "✕", { ariaLabel: "Remove this hazard", onclick: (event) => event.detail < 2 && act(() => remove(hazard)) });
  row.append(start, "to", end, "s", button, source);
  return row;
}
