// What every view shares: requests, the order of actions, and questions.
// Users' text reaches the page only through textContent.

export const $ = (id) => document.getElementById(id);

/** The server's latest word on the whole session. */
export const state = { version: -1, names: [], queues: [], answers: {}, taken: [], agreements: [] };

export function element(name, text = "", properties = {}) {
  return Object.assign(document.createElement(name), { textContent: text, ...properties });
}

export function clock(seconds) {
  const tenths = Math.round(Math.max(seconds, 0) * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export const numbers = ([start, end]) => `${start.toFixed(2)} to ${end.toFixed(2)} s`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const total = (spans) => spans.reduce((sum, [start, end]) => sum + end - start, 0);

export async function call(name, request = {}) {
  const body = JSON.stringify({ sitting: state.sitting, ...request });
  const response = await fetch(`api/${name}`, { method: "POST", body }).catch(() => {
    throw Object.assign(new Error("review does not answer; start it again and reload this page"), { lost: true });
  });
  const result = await response.json();
  if (!response.ok) throw Object.assign(new Error(result.error), result);
  return result;
}

/** Replies can overtake each other, and an older one must not win. */
export function learn({ taken = state.taken, ...progress }) {
  const isNews = progress.version > state.version;
  Object.assign(state, { taken }, isNews ? progress : {});
  dispatchEvent(new CustomEvent("progress-changed", { detail: isNews }));
}

let pending = Promise.resolve();

/** Run actions one after another. */
export function act(action) {
  const acting = pending.then(() => (complain(""), action())).catch((error) => complain(error.message));
  pending = acting;
  document.body.ariaBusy = true;
  acting.then(() => (document.body.ariaBusy = pending !== acting));
}

export function complain(message) {
  $("error").textContent = message && message[0].toUpperCase() + message.slice(1);
  $("error").hidden = !message;
}

export function say(message) {
  $("status").textContent = message;
}

/** A choice that comes sooner after the last one is the same key pressed twice. */
const REPEAT_MS = 300;
let lastKey = null, chosenAt = 0;

/** Each choice is a key, its words and its value. Escape, Enter and Cancel give null. */
export function ask(question, lines, choices) {
  const dialog = $("dialog");
  $("dialog-question").textContent = question;
  $("dialog-lines").replaceChildren(...lines.map((line) => element("li", line)));
  return new Promise((resolve) => {
    const buttons = [...choices, ["Esc", "Cancel", null]].map(([key, words, value]) => {
      const button = element("button", `${words} `);
      button.append(element("kbd", key));
      button.dataset.key = key.toLowerCase();
      button.onclick = (event) => {
        if (event.detail > 1 || (key === lastKey && performance.now() - chosenAt < REPEAT_MS)) return;
        [lastKey, chosenAt] = [key, performance.now()];
        dialog.close();
        resolve(value);
      };
      return button;
    });
    $("dialog-choices").replaceChildren(...buttons);
    dialog.oncancel = () => resolve(null);
    dialog.showModal();
    buttons.at(-1).focus();
  });
}

/** Send an answer, and ask before it contradicts a label. False if the person thought better. */
export async function save(name, request, beforeAsking = () => {}) {
  try {
    learn(await call(name, request));
    return true;
  } catch (error) {
    if (error.lost) error.message += ". This answer may or may not be saved: look under Answers";
    else error.message = `Not saved: ${error.message}`;
    if (!error.contradicts) throw error;
    await beforeAsking();
    const lines = error.contradicts.map(({ by, label, span }) => `${by}: ${label} from ${numbers(span)}`);
    const overlap = await ask("This answer contradicts labels that are there.", lines, [
      ["K", "Keep them, and save the rest", "keep"],
      ["R", "Replace them", "replace"],
    ]);
    if (!overlap) say("Nothing was saved.");
    return Boolean(overlap) && save(name, { ...request, overlap });
  }
}

/** The address of a recording at a time. Two recordings may have one name. */
export function linkTo(recording, time, browse = false) {
  const name = state.names[recording], link = new URLSearchParams({ recording: name });
  if (state.names.indexOf(name) !== recording) link.set("number", recording);
  // Rounded down, so that going on from a link leaves no gap. The player allows for a microsecond.
  link.set("t", Math.floor(Math.max(time, 0) * 1e6 + 1e-4) / 1e6);
  if (browse) link.set("mode", "browse");
  return `#${link}`;
}
