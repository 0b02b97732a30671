// Watching a whole recording. The server decides what the watched time may count as.

import { $, act, ask, call, clamp, clock, complain, linkTo, numbers, save, say, total } from "./common.js";
import { Draft, hazardFields } from "./draft.js";
import { closeEditor, edit, editor, goTo, player, setPlaying, showDraft, timeline, withSources } from "./editor.js";
import { Overview } from "./overview.js";
import { EVERY_PICTURE_UP_TO } from "./player.js";

const FASTEST = 16, WINDOW_S = 30, REPORT_MS = 300;

let index = null, about = null;
const overview = new Overview($("overview"), goTo);

/** Tells the server what was played, in order, a few times a second. */
class Watcher {
  #sent = Promise.resolve();
  #reached = null;
  #run = null;

  constructor(recording, blind) {
    Object.assign(this, { recording, blind });
  }

  /** The server times the playing, so it must hear of a start before anything is played. */
  begin(time) {
    if (this.#reached !== time) {
      this.flush();
      [this.#reached, this.started] = [time, false];
      const start = this.#send({ from: time, to: time, pictures: 0, speed: 1 });
      start.then(() => (this.started = start === this.#sent));
    }
    return this.#sent;
  }

  follows(time) {
    this.begin(time);
    return this.started;
  }

  played(from, to, pictures, speed) {
    if (to <= from) return;
    if (!this.#run) setTimeout(() => this.flush(), REPORT_MS);
    const run = (this.#run ??= { from, pictures: 0, speed });
    Object.assign(run, { to, pictures: run.pictures + pictures, speed: Math.max(run.speed, speed) });
    this.#reached = to;
  }

  flush() {
    if (this.#run) this.#send(this.#run);
    this.#run = null;
    return this.#sent;
  }

  restart() {
    this.#reached = null;
    return this.flush();
  }

  #send(run) {
    const { recording, blind } = this;
    this.#sent = this.#sent.then(() => call("played", { recording, blind, ...run })).then(
      ({ watched }) => player.watcher === this && showWatched(watched),
      (error) => (setPlaying(false), complain(error.message)),
    );
    return this.#sent;
  }
}

function showWatched(watched) {
  about.watched = timeline.shown.watched = watched;
  timeline.drawLane();
  overview.setWatched(watched);
  recording.onEdit();
}

function windowAt(time) {
  const first = clamp(time - WINDOW_S / 6, 0, Math.max(about.duration - WINDOW_S, 0));
  return [first, Math.min(first + WINDOW_S, about.duration)];
}

async function showScores() {
  const { shown } = timeline, [from, to] = shown.view;
  if (about.blind) return;
  const scores = await call("scores", { recording: index, from, to }).catch((error) => complain(error.message));
  if (scores && shown === timeline.shown) timeline.show(Object.assign(shown, scores), editor.draft);
}

async function open(wanted, time, blind) {
  await player.watcher?.flush();
  const found = await call("recording", { recording: wanted, blind });
  if (!found.spans.length) throw new Error(`${found.name} has no recorded time`);
  closeEditor();
  [index, about] = [wanted, found];
  const mine = about.lanes.find(({ speaker }) => speaker === "me")?.stretches ?? [];
  const saved = mine.filter(({ label }) => label === "hazard").map(({ span: [start, end], source }) => ({ start, end, source }));
  const draft = new Draft(linkTo(index, 0), { name: about.name, link: linkTo(index, time, !about.blind) }, saved);
  const reel = { recording: index, blind: about.blind, spans: about.spans, fastest: about.blind ? EVERY_PICTURE_UP_TO : FASTEST };
  const { cameras, lanes, watched } = about;
  $("case").hidden = false;
  $("kind").textContent = about.name;
  $("question").textContent = about.blind
    ? "Counts towards a certificate: every picture is shown, at up to 4×, without boxes, scores or model labels. Press S and E at each hazard, then save."
    : "Saved as score, so it does not count towards a certificate. " +
      (about.unfair ? `Nothing here can, because ${about.unfair}.` : "Boxes can lead you past the people whom the detector missed.");
  document.body.dataset.mode = about.blind ? "certificate" : "browse";
  for (const mode of ["certificate", "browse"]) $(mode).ariaPressed = mode === document.body.dataset.mode;
  $("certificate").disabled = Boolean(about.unfair);
  overview.show(index, about);
  player.watcher = new Watcher(index, about.blind);
  // Exactly at that time: a move to the nearest frame would leave the time between unlabelled.
  edit(recording, { view: windowAt(time), cameras, pictured: !about.unfair, lanes, watched }, draft, reel, time);
  showScores();
}

const reopen = (blind = about.blind) => open(index, player.time, blind);

async function saveWatched(label) {
  setPlaying(false);
  await player.watcher.restart();
  const { draft } = editor;
  draft.finishEdit();
  const added = label === "unsure" ? draft.added : await withSources(draft.added);
  if (!added) return false;
  const removed = draft.removed.map(({ start, end }) => [start, end]);
  const { full, score } = about.watched, watched = total([...full, ...score]);
  if (!(await save("save", { recording: index, label, removed, ...hazardFields(added) }))) return false;
  draft.revert();
  const drawn = label === "unsure" ? "unsure stretch(es)" : "hazard(s)";
  const gone = removed.length ? `, and moved or removed ${removed.length}` : "";
  say(`Saved ${watched.toFixed(1)} s of watched time and ${added.length} ${drawn}${gone}.`);
  await reopen().catch((error) => {
    throw new Error(`the answer is saved, but the page could not show it: ${error.message}`);
  });
  return true;
}

async function setMode(blind) {
  if (blind === about.blind || about.unfair) return;
  setPlaying(false);
  await player.watcher.flush();
  if (!blind && about.watched.full.length) {
    const question = "What you watched is not saved. Once boxes have been shown, it no longer counts towards a certificate.";
    const choice = await ask(question, about.watched.full.map(numbers), [["V", "Save it first", "save"], ["R", "Show the boxes anyway", "show"]]);
    if (!choice || (choice === "save" && !(await saveWatched("hazard")))) return;
  }
  await reopen(blind);
}

/** Seconds, or minutes and seconds, or hours too. */
function parseTime(text) {
  const parts = text.trim().replace(",", ".").split(":");
  return parts.length <= 3 && parts.every((part) => /^\d+\.?\d*$/.test(part)) ? parts.reduce((sum, part) => sum * 60 + Number(part), 0) : NaN;
}

$("time").onkeydown = (event) => {
  if (event.key !== "Enter") return;
  const time = parseTime($("time").value);
  if (!(time <= about.duration + 0.05)) return say(`Give a time from 0 to ${clock(about.duration)}, such as 75.5 or 1:15.5.`);
  $("time").blur();
  goTo(time);
};
$("time").onfocus = () => $("time").select();
$("certificate").onclick = () => act(() => setMode(true));
$("browse").onclick = () => act(() => setMode(false));
$("forget").onclick = () => act(async () => {
  setPlaying(false);
  await player.watcher.restart();
  if (!(await ask("Forget what was watched and drawn since the last save?", [], [["R", "Forget it", true]]))) return;
  await call("forget", { recording: index });
  editor.draft.revert();
  await reopen();
});

let linking;

export const recording = {
  name: "recording",
  /** The recordings with watched time that is not saved. */
  unsaved: new Set(),
  async enter({ index, time, browse }) {
    // A link must not show the boxes unasked while watched time is waiting to be saved.
    const waits = browse && (await call("recording", { recording: index, blind: true })).watched.full.length > 0;
    await open(index, time, waits || !browse);
    if (waits) await setMode(false);
  },
  async leave() {
    closeEditor();
    clearTimeout(linking);
    await player.watcher?.flush();
    player.watcher = null;
    overview.close();
    delete document.body.dataset.mode;
  },
  get browsing() {
    return !about.blind;
  },
  save: () => act(() => saveWatched("hazard")),
  answer: (label) => act(async () => {
    const { draft } = editor, lines = draft.added.map(({ start, end }) => `hazard from ${numbers([start, end])}`);
    if (label === "hazard" && !draft.changed) throw new Error("mark the hazard first: S at its start and E at its end");
    if (label === "clear" && lines.length) {
      setPlaying(false);
      const choice = await ask("You drew hazards that are not saved.", lines, [["K", "Keep them, and save", "keep"], ["R", "Remove them, and save", "remove"]]);
      if (!choice) return;
      if (choice === "remove") draft.revert();
    }
    await saveWatched(label === "unsure" ? label : "hazard");
  }),
  toggleBlind: () => act(() => setMode(!about.blind)),
  /** Others' labels have changed. */
  async refresh() {
    const { blind } = about, wanted = index, found = await call("recording", { recording: wanted, blind });
    if (editor.owner !== recording || wanted !== index || blind !== about.blind || timeline.dragging) return;
    about = { ...found, watched: about.watched };
    overview.show(index, about);
    timeline.show(Object.assign(timeline.shown, { lanes: about.lanes }), editor.draft);
  },
  onTime(time) {
    const { view: [first, last], lanes, watched } = timeline.shown;
    const late = player.playing && time > last - WINDOW_S / 6 && last < about.duration;
    if (time < first || time > last || late) {
      timeline.show({ view: windowAt(time), lanes, watched }, editor.draft);
      showDraft();
      showScores();
    }
    overview.setTime(time);
    if (document.activeElement !== $("time")) $("time").value = clock(time);
    clearTimeout(linking);
    linking = setTimeout(() => editor.owner === recording && history.replaceState(null, "", location.pathname + linkTo(index, time, !about.blind)), 150);
  },
  onPlaying() {
    player.watcher.restart();
    editor.draft.finishEdit();
    showDraft();
  },
  onEnd: () => say("This is the end of the recording. Save what you watched."),
  onEdit() {
    const { full, score } = about.watched, { changed } = editor.draft, watched = total([...full, ...score]);
    const fallen = about.blind && total(score) >= 0.05 ? `, ${total(score).toFixed(1)} s of it as score` : "";
    const textContent = `not saved: ${[watched > 0 && `${watched.toFixed(1)} s watched${fallen}`, changed && "your drawing"].filter(Boolean).join(" and ")}`;
    Object.assign($("saved"), { hidden: !watched && !changed, className: "tag unsaved", textContent });
    $("share").textContent = `of ${clock(about.duration)} · ${Math.floor((100 * about.labelled) / about.recorded + 1e-6)}% labelled`;
    recording.unsaved[watched ? "add" : "delete"](index);
    dispatchEvent(new Event("drafts-changed"));
  },
};
