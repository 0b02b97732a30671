// The queue of cases and the keys. Users' text reaches the page only through textContent.

import { Player } from "./player.js";
import { Timeline, clock } from "./timeline.js";

/** Each queue's name, a case's title, and the question that it asks. */
const KINDS = {
  all: ["All"],
  mark: ["Operator's marks", "Operator's mark", "An operator pressed a button here. Was there a hazard?"],
  staged: ["Staged walk-ins", "Staged walk-in", "Set where the hazard starts and ends, by the picture and not the score. Then press H."],
  stop: ["Stops", "Stop", "The policy stopped here. Was there a hazard?"],
  random: ["Random stretches", "Random stretch", "Only these can reveal a miss. Watch it all, and set where any hazard starts and ends."],
  second_opinion: ["Unsure second opinions", "Unsure second opinion", "The second opinion could not tell. Was there a hazard?"],
  near_miss: ["Near misses", "Near miss", "The score came close, but nothing stopped. Was there a hazard?"],
  disagreement: ["Disagreements", "Disagreement", "Your answer settles it."],
  second_look: ["Second look"],
};

const $ = (id) => document.getElementById(id);
const state = { queue: "all", index: null, queues: [], answers: {} };
/** The next open case, fetched ahead of the key press. */
const prepared = new Map();

async function call(name, request = {}) {
  const body = JSON.stringify({ sitting: state.sitting, ...request });
  const response = await fetch(`api/${name}`, { method: "POST", body }).catch(() => {
    throw new Error("review is not running; start it again and reload this page");
  });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error);
  return result;
}

let pending = Promise.resolve();

/** Run actions one after another, so that a quick second key acts on the next case. */
function act(action) {
  const acting = pending.then(action).then(() => complain(""), (error) => complain(error.message));
  pending = acting;
  document.body.ariaBusy = true;
  acting.then(() => (document.body.ariaBusy = pending !== acting));
}

function complain(message) {
  $("error").textContent = message && `Not done: ${message}`;
  $("error").hidden = !message;
}

const timeline = new Timeline($("timeline"), {
  onSeek(time) {
    setPlaying(false);
    player.seek(time);
  },
  onEdit() {
    if (state.answers[state.index] === "hazard" && timeline.hazards.length) act(() => save("hazard"));
  },
});
const player = new Player($("picture"), $("caption"), {
  fetchView: (index, time) => call("sight", { case: index, time }),
  onTime: (time) => timeline.setTime(time),
});

function members(queue) {
  const belongs = (own) => (queue === "all" ? own !== "second_look" : own === queue);
  return state.queues.flatMap((own, index) => (belongs(own) ? [index] : []));
}

/** The next open case of the queue; skipped ones come round again. */
function nextOpen(after = state.index ?? -1) {
  const open = members(state.queue).filter((index) => !(index in state.answers));
  return open.find((index) => index > after) ?? open[0] ?? null;
}

async function open(index, shown = prepared.get(index)) {
  if (index !== null) shown ??= await call("case", { case: index });
  prepared.clear();
  state.index = index;
  $("case").hidden = !shown;
  $("done").hidden = Boolean(shown);
  setPlaying(Boolean(shown));
  if (shown) {
    const [, title, question] = KINDS[shown.sampling] ?? KINDS.stop;
    const said = shown.opinions.map(({ by, label }) => `${by || "Someone"} said ${label}.`);
    $("kind").textContent = title;
    $("question").textContent = [...new Set(said), question].join(" ");
    $("place").textContent = `${shown.recording} · ${shown.span.map(clock).join(" to ")}`;
    timeline.show(shown, state.answers[index]);
    player.show(index, shown);
    prepare(nextOpen());
  }
  showProgress();
  document.body.dataset.case = index ?? "";
}

async function prepare(index) {
  if (index === null || index === state.index) return;
  // A failure here shows itself when the case is opened.
  const shown = await call("case", { case: index }).catch(() => null);
  if (!shown || index !== nextOpen() || index === state.index) return;
  prepared.set(index, shown);
  player.prepare(index, shown);
}

async function save(label) {
  const hazards = label === "hazard" ? timeline.hazards : [], place = $("place").textContent;
  const { index } = state;
  Object.assign(state, await call("answer", { case: index, label, hazards }));
  prepared.delete(index);
  $("status").textContent = `Saved as ${label}: ${place}`;
  showProgress();
}

async function answer(label) {
  if (state.index === null) return;
  const { sampling, span } = timeline.case, [start] = timeline.hazards[0] ?? span;
  if (label === "hazard" && sampling === "staged" && start === span[0]) {
    throw new Error("a walk-in needs its start. Drag it, or press S at that moment, then H.");
  }
  const index = state.index, draft = { ...timeline.case, hazards: timeline.hazards };
  const next = nextOpen();
  // The next case shows while the disk works. If that fails, this one comes back as it was.
  const [saved, opened] = await Promise.allSettled([save(label), open(next === index ? null : next)]);
  if (saved.reason) await open(index, draft);
  if (saved.reason || opened.reason) throw saved.reason ?? opened.reason;
}

async function undo() {
  const { case: index, ...progress } = await call("undo");
  Object.assign(state, progress);
  $("status").textContent = index === null ? "There is nothing to undo." : "Undone.";
  if (index !== null) await open(index);
}

function move(direction) {
  const cases = members(state.queue), here = state.index ?? Infinity;
  const index = direction > 0 ? cases.find((i) => i > here) : cases.findLast((i) => i < here);
  return open(index ?? (direction > 0 ? nextOpen() : state.index));
}

function element(name, text) {
  return Object.assign(document.createElement(name), { textContent: text });
}

function queueButton(queue) {
  const cases = members(queue), button = element("button", "");
  const done = cases.filter((index) => index in state.answers).length;
  button.append(element("span", KINDS[queue][0]), element("span", `${done} / ${cases.length}`));
  button.dataset.queue = queue;
  button.hidden = !cases.length;
  button.setAttribute("aria-current", queue === state.queue);
  button.onclick = () => act(() => {
    state.queue = queue;
    return open(nextOpen(-1));
  });
  return button;
}

function showProgress() {
  const { events, needed, staged, left_out: leftOut } = state, label = state.answers[state.index];
  $("events").textContent = `${events} of ${needed ?? "endless"} events`;
  Object.assign($("progress"), { max: needed ?? 1, value: needed ? events : 0 });
  $("events-note").textContent = [
    staged ? `${staged} staged.` : "",
    leftOut ? `${leftOut} more cannot count.` : "",
    "Only events with a start in a random or staged stretch count.",
  ].join(" ").trim();
  $("queues").replaceChildren(...Object.keys(KINDS).map(queueButton));
  $("agreements").replaceChildren(...state.agreements.map((text) => element("li", text)));
  Object.assign($("saved"), { hidden: !label, className: `tag ${label}`, textContent: `saved: ${label}` });
}

function setPlaying(playing) {
  player.playing = playing;
  $("play-word").textContent = playing ? "Pause" : "Play";
}

function step(seconds) {
  setPlaying(false);
  player.step(seconds);
}

const whenShown = (action) => (event) => state.index !== null && action(event);
const BUTTONS = {
  hazard: ["h", () => act(() => answer("hazard"))],
  clear: ["c", () => act(() => answer("clear"))],
  unsure: ["u", () => act(() => answer("unsure"))],
  undo: ["z", () => act(undo)],
  next: ["n", () => act(() => move(1))],
  previous: ["p", () => act(() => move(-1))],
  play: [" ", whenShown(() => setPlaying(!player.playing))],
  speed: ["f", () => {
    player.speed = player.speed === 4 ? 1 : player.speed * 2;
    $("speed-word").textContent = `${player.speed}×`;
  }],
};
const KEYS = {
  ...Object.fromEntries(Object.values(BUTTONS)),
  arrowleft: whenShown((event) => step(event.shiftKey ? -1 : -0.1)),
  arrowright: whenShown((event) => step(event.shiftKey ? 1 : 0.1)),
  s: whenShown(() => timeline.setEdge(0)),
  e: whenShown(() => timeline.setEdge(1)),
  b() {
    player.blind = document.body.classList.toggle("blind");
    player.draw();
  },
};

for (const [id, [, action]] of Object.entries(BUTTONS)) $(id).onclick = action;
addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const chord = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (chord || !Object.hasOwn(KEYS, key)) return;
  event.preventDefault();
  // A key held down must not answer cases that nobody has seen.
  if (!event.repeat || key.startsWith("arrow")) KEYS[key](event);
});

act(async () => {
  Object.assign(state, await call("overview"));
  await open(nextOpen());
});
