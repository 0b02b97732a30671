// The address, the keys and the sidebar.

import { cases } from "./cases.js";
import { $, act, call, element, learn, linkTo, say, state } from "./common.js";
import { unsavedDrafts } from "./draft.js";
import { chooseSource, editor, goTo, player, setEdge, setPlaying, setSpeed, showDraft } from "./editor.js";
import { answers, recordings } from "./lists.js";
import { recording } from "./recording.js";

const POLL_MS = 2000;

let view = null;

async function enter(next, where) {
  if (view !== next) await view?.leave?.();
  view = next;
  document.body.dataset.view = next.name;
  $("case").hidden = $("done").hidden = true;
  for (const tab of $("tabs").querySelectorAll("a")) tab.ariaCurrent = tab.hash.startsWith(`#${next.name}`) ? "page" : null;
  await next.enter(where);
}

async function followAddress() {
  const link = new URLSearchParams(location.hash.slice(1) || location.search);
  say("");
  if (link.has("recording")) {
    const name = link.get("recording"), numbered = state.names[link.get("number")] === name;
    const index = numbered ? Number(link.get("number")) : state.names.findIndex((each) => each.normalize() === name.normalize());
    const time = Number(link.get("t"));
    if (index >= 0) return enter(recording, { index, time: Number.isFinite(time) ? time : 0, browse: link.get("mode") === "browse" });
    await enter(recordings);
    throw new Error(`there is no recording called "${name}" here`);
  }
  if (link.has("recordings") || link.has("answers")) return enter(link.has("answers") ? answers : recordings);
  // A case's number holds for this session only, so it does not stay in the address.
  if (link.has("case")) history.replaceState(null, "", "#cases");
  return enter(cases, link.has("case") ? Number(link.get("case")) : undefined);
}

/** Undo or redo, and show where it happened. */
async function step(name) {
  const { case: index, ...progress } = await call(name);
  learn(progress);
  if (index === null) return say(`There is nothing to ${name}.`);
  const { watched, recording_index: where, span } = await call("case", { case: index, place_only: true });
  const browse = view === recording && recording.browsing;
  history.replaceState(null, "", watched ? linkTo(where, span[0], browse) : "#cases");
  await (watched ? enter(recording, { index: where, time: span[0], browse }) : enter(cases, index));
  say(name === "undo" ? "Undone. Y brings it back." : "Redone.");
}

async function poll() {
  try {
    const { version } = state;
    learn(await call("progress", { case: view?.claim ?? null, version }));
    if (version !== state.version && document.body.ariaBusy !== "true") await view?.refresh?.();
    $("stale").hidden = true;
  } catch (error) {
    Object.assign($("stale"), { hidden: false, textContent: `These figures may be old: ${error.message}` });
  }
  setTimeout(poll, POLL_MS);
}

addEventListener("progress-changed", () => {
  const { events, needed, staged, left_out: leftOut } = state;
  $("events").textContent = `${events} of ${needed ?? "endless"} events`;
  Object.assign($("progress"), { max: needed ?? 1, value: needed ? events : 0 });
  $("events-note").textContent = [staged ? `${staged} staged.` : "", leftOut ? `${leftOut} more cannot count.` : ""].join(" ");
  $("agreements").replaceChildren(...state.agreements.map((text) => element("li", text)));
});

/** Cases have other numbers once review is started again. Their drawings return when they open. */
const draftLinks = () => unsavedDrafts()
  .filter(({ name, sitting }) => state.names.includes(name) || sitting === state.sitting)
  .map(({ link, case: index }) => link ?? `#case=${index}`);

addEventListener("drafts-changed", () => {
  const links = draftLinks();
  Object.assign($("drafts"), { hidden: !links.length, href: links[0] ?? "", textContent: `${links.length} drawing(s) not saved` });
});
addEventListener("beforeunload", (event) => (draftLinks().length || recording.unsaved.size) && event.preventDefault());

const editing = (action) => (event) => editor.owner && action(event);
const stepping = (direction) => editing((event) => {
  setPlaying(false);
  if (event.shiftKey) goTo(player.time + direction);
  else if (!event.repeat || document.body.ariaBusy !== "true") act(() => player.step(direction));
});
const BUTTONS = {
  hazard: ["h", editing(() => view.answer("hazard"))],
  clear: ["c", editing(() => view.answer("clear"))],
  unsure: ["u", editing(() => view.answer("unsure"))],
  save: ["enter", editing(() => view.save?.())],
  start: ["s", editing(() => setEdge("start"))],
  end: ["e", editing(() => setEdge("end"))],
  undo: ["z", (event) => act(() => step(event.shiftKey ? "redo" : "undo"))],
  redo: ["y", () => act(() => step("redo"))],
  next: ["n", () => view?.skip?.()],
  previous: ["p", () => view?.back?.()],
  play: [" ", editing(() => setPlaying(!player.playing))],
  speed: ["f", editing(() => setSpeed(player.speed >= player.reel.fastest ? 1 : player.speed * 2))],
};
const KEYS = {
  ...Object.fromEntries(Object.values(BUTTONS)),
  ...Object.fromEntries([..."123456789"].map((key) => [key, editing(() => chooseSource(state.sources[key - 1]))])),
  arrowleft: stepping(-1),
  arrowright: stepping(1),
  b: editing(() => view.toggleBlind()),
  escape: editing(() => (editor.draft.growing ? editor.draft.remove(editor.draft.growing) : view === cases && editor.draft.revert(), showDraft())),
};

for (const [id, [, action]] of Object.entries(BUTTONS)) {
  // The second click of a double click would act on whatever the first one opened.
  const once = !["play", "speed", "next", "previous"].includes(id);
  $(id).onclick = (event) => (once && event.detail > 1) || action(event);
}
// Space presses a focused button. After a click, it should pause and not answer the next case.
addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase(), { target } = event;
  if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z" && key !== "y")) return;
  if ($("dialog").open) {
    const choice = [...$("dialog-choices").children].find(({ dataset }) => dataset.key === key);
    return void (event.repeat || choice?.click());
  }
  if (target.matches?.("input, select") || !Object.hasOwn(KEYS, key)) return;
  if (target.matches?.("button, a, summary") && (key === " " || key === "enter")) return void (event.repeat && event.preventDefault());
  if (!editor.owner && !"zynp".includes(key)) return;
  event.preventDefault();
  // A key held down must not answer cases that nobody has seen.
  if (!event.repeat || key.startsWith("arrow")) KEYS[key](event);
});
addEventListener("hashchange", () => act(followAddress));

act(async () => {
  const overview = await call("overview");
  learn(overview);
  setTimeout(poll, POLL_MS);
  await followAddress();
});
