// The queues of cases, and answering one.

import { $, act, ask, call, clock, element, learn, linkTo, numbers, save, say, state } from "./common.js";
import { Draft, hazardFields } from "./draft.js";
import { closeEditor, edit, editor, player, setBlind, setPlaying, wasSeen, withSources } from "./editor.js";
import { EVERY_PICTURE_UP_TO } from "./player.js";

/** Each queue's name, a case's title, and the question that it asks. */
const KINDS = {
  all: ["All"],
  disagreement: ["Disagreements", "Disagreement", "Look again. It is settled once most of those who looked agree."],
  score: ["From the judge", "From the judge", "The judge and the detector differ here, or the judge could not tell. Was there a hazard?"],
  mark: ["Operator's marks", "Operator's mark", "An operator pressed a button here. Was there a hazard?"],
  staged: ["Staged walk-ins", "Staged walk-in", "Set where the hazard starts and ends. Then press H."],
  stop: ["Stops", "Stop", "The policy stopped here. Was there a hazard?"],
  random: ["Random stretches", "Random stretch", "Watch it all, and set where any hazard starts and ends."],
  second_opinion: ["Unsure second opinions", "Unsure second opinion", "The second opinion could not tell. Was there a hazard?"],
  near_miss: ["Near misses", "Near miss", "The score came close, but nothing stopped. Was there a hazard?"],
  second_look: ["Second look"],
};
const FIRST = ["disagreement", "score"];

let queue = "all", index = null, shown = null;
/** The cases left so far, for going back; those skipped; and the next one, fetched ahead. */
const trail = [], skipped = new Set(), prepared = new Map();

function members(name) {
  const belongs = (own, index) => own && (name === "all" ? own !== "second_look" || index in state.answers : own === name);
  return state.queues.flatMap((own, index) => (belongs(own, index) ? [index] : []));
}

/** The next open case. Skipped ones come round again at the end. */
function nextOpen() {
  const isOpen = (each) => !(each in state.answers) && each !== index && !state.taken.includes(each);
  const open = members(queue).filter(isOpen), fresh = open.filter((each) => !skipped.has(each));
  const parts = shown?.other_parts.filter((each) => fresh.includes(each)) ?? [];
  const first = FIRST.map((kind) => fresh.find((each) => state.queues[each] === kind));
  const due = queue === "all" && state.overlap_is_due && state.queues[index] !== "second_look";
  const again = due ? members("second_look").filter((each) => isOpen(each) && !skipped.has(each)) : [];
  // Spread over the other person's answers, whose order here is that of the recordings.
  const overlap = again[(Object.keys(state.answers).length * 7919) % again.length];
  const round = [...skipped].find((each) => open.includes(each));
  return [parts[0], ...first, overlap, fresh[0], round].find((each) => each !== undefined) ?? null;
}

const reelOf = ({ recording_index: recording, blind, view }) =>
  ({ recording, blind, spans: [view], loops: true, fastest: EVERY_PICTURE_UP_TO });

async function open(wanted, remember = true) {
  const next = wanted === null ? null : prepared.get(wanted) ?? (await call("case", { case: wanted }));
  if (remember && index !== null && index !== wanted) trail.push(index);
  prepared.clear();
  [index, shown] = [wanted, next];
  $("case").hidden = !shown;
  $("done").hidden = Boolean(shown);
  closeEditor();
  if (shown) show();
  document.body.dataset.case = index ?? "";
  showQueues();
  call("progress", { case: index, version: state.version }).then(learn, () => {});
}

function show() {
  const { recording, span, sampling, other_parts: parts } = shown;
  const [, title, question] = KINDS[sampling] ?? KINDS.stop;
  const said = shown.opinions.map(({ by, label }) => `${by === "you" ? "You" : by} said ${label}.`);
  const note = shown.pictured || !["random", "staged"].includes(sampling)
    ? "" : "There is no picture, and the scores cannot reveal a miss: answer Unsure unless you know.";
  $("kind").textContent = title + (parts.length ? `, one of ${parts.length + 1} parts` : "");
  $("question").textContent = [...new Set(said), question, note].join(" ").trim();
  $("place").textContent = `${recording} · ${span.map(clock).join(" to ")}`;
  $("place").href = linkTo(shown.recording_index, span[0], !shown.blind);
  const saved = shown.hazards.map(([start, end], i) => ({ start, end, source: shown.hazard_sources[i] }));
  const draft = new Draft(`${linkTo(shown.recording_index, span[0])} ${sampling} ${span[1]}`, { sitting: state.sitting, case: index }, saved);
  edit(cases, { ...shown, label: state.answers[index] }, draft, reelOf(shown), span[0]);
  setPlaying(true);
  prepare(nextOpen());
}

async function prepare(next) {
  // A failure here shows itself when the case is opened.
  const { version } = state, found = next !== null && (await call("case", { case: next }).catch(() => null));
  if (!found || next !== nextOpen() || editor.owner !== cases || version !== state.version) return;
  prepared.set(next, found);
  player.prepare(reelOf(found), found.span[0]);
}

async function answer(label, asked = false) {
  const { draft } = editor, { sampling, span, lanes, recording_index: recording } = shown;
  const here = index, place = $("place").textContent, whole = { start: span[0], end: span[1], source: "" };
  let hazards = label !== "hazard" ? [] : draft.hazards.length ? draft.hazards : [whole];
  if (sampling === "staged" && hazards[0]?.start === span[0] && span[0] > 0) {
    throw new Error("a walk-in needs its start. Drag it, or press S at that moment, then H.");
  }
  // The server asks about other answers' hazards. These are the ones that only this page knows to ask about.
  const lost = here in state.answers && sampling !== "disagreement" ? draft.hazards : draft.added;
  if (label !== "hazard" && lost.length && !asked) {
    const lines = lost.map(({ start, end }) => `hazard from ${numbers([start, end])}`);
    if (!(await ask(`Answering ${label} removes what is drawn.`, lines, [["R", "Remove it", true]]))) return;
  }
  if (!(hazards = await withSources(hazards))) return;

  // The next case shows while the disk works, unless the labels here bear on the answer or on that case.
  const next = prepared.get(nextOpen());
  const apart = next && (next.recording_index !== recording || next.view[0] >= shown.view[1] || next.view[1] <= shown.view[0]);
  const early = apart && lanes.every(({ stretches }) => stretches.every((each) => each.label === label && label === "clear"));
  const comeBack = () => index !== here && open(here, false);
  const saving = save("answer", { case: here, label, ...hazardFields(hazards) }, comeBack);
  if (early) await open(nextOpen());
  try {
    if (!(await saving)) return;
  } catch (error) {
    await Promise.resolve(comeBack()).catch(() => {});
    throw error;
  }
  draft.revert(hazards);
  dispatchEvent(new Event("drafts-changed"));
  skipped.delete(here);
  say(`Saved as ${state.answers[here]}: ${place}`);
  prepared.clear();
  if (index !== here) return void prepare(nextOpen());
  await open(nextOpen()).catch((error) => {
    throw new Error(`the answer is saved, but the next case did not open: ${error.message}`);
  });
}

function showQueues() {
  for (const button of $("queues").children) {
    const own = members(button.dataset.queue);
    button.lastChild.textContent = `${own.filter((each) => each in state.answers).length} / ${own.length}`;
    button.hidden = !own.length;
    button.setAttribute("aria-current", button.dataset.queue === queue);
  }
  if (editor.owner === cases) cases.onEdit();
}

for (const [name, [words]] of Object.entries(KINDS)) {
  const button = $("queues").appendChild(element("button"));
  button.append(element("span", words), element("span"));
  button.dataset.queue = name;
  button.onclick = () => act(() => {
    queue = name;
    skipped.clear();
    const stays = members(name).includes(index) && !(index in state.answers) && name !== "all";
    if (index !== null) trail.push(index);
    const current = index;
    [index, shown] = [null, null];
    return open(stays ? current : nextOpen());
  });
}
addEventListener("progress-changed", showQueues);

export const cases = {
  name: "cases",
  get claim() {
    return index;
  },
  /** Go on with the case that was open, if it is still asked, unless another is named. */
  enter(wanted = state.queues[index] ? index : null) {
    prepared.clear();
    return open(wanted ?? nextOpen());
  },
  leave: closeEditor,
  answer(label) {
    const { draft } = editor;
    if (!wasSeen()) return say("This case has only just opened. Look, then answer again.");
    act(() => editor.owner === cases && editor.draft === draft && answer(label));
  },
  skip: () => act(() => {
    if (index !== null && !(index in state.answers)) {
      skipped.delete(index);
      skipped.add(index);
    }
    if (editor.owner && editor.draft.changed) say("What you drew there is kept, but not saved.");
    return open(nextOpen() ?? (index in state.answers ? null : index));
  }),
  back: () => act(() => {
    const earlier = trail.pop() ?? members(queue).findLast((each) => each in state.answers && each < (index ?? Infinity));
    return earlier === undefined || open(earlier, false);
  }),
  toggleBlind() {
    if (shown?.blind) say("Boxes and scores stay hidden until this case is answered, so that they cannot lead you.");
    else if (shown) setBlind(!document.body.classList.contains("blind"));
  },
  onEdit() {
    const label = state.answers[index], { changed } = editor.draft;
    const textContent = changed ? "changed, not saved" : `saved: ${label}`;
    Object.assign($("saved"), { hidden: !label && !changed, className: `tag ${changed ? "unsaved" : label}`, textContent });
    dispatchEvent(new Event("drafts-changed"));
  },
  /** With no hazard left, H would mean the whole case. So the answer itself has to change. */
  async onRemove(hazard) {
    if (state.answers[index] !== "hazard" || editor.draft.hazards.length > 1) return false;
    const line = `hazard from ${numbers([hazard.start, hazard.end])}`;
    if (await ask("This is the case's only hazard.", [line], [["R", "Remove it, and save the case as clear", true]])) {
      await answer("clear", true);
    }
    return true;
  },
};
