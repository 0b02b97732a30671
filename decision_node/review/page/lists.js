// The list of recordings, and the list of answers.

import { $, call, clock, element, linkTo, numbers, state } from "./common.js";

const MOST_ROWS = 500;

function row(...cells) {
  const line = element("tr");
  for (const cell of cells) line.appendChild(element("td")).append(...[cell].flat());
  return line;
}

/** Rounded down, so that 100% means all of it. */
const percent = (part, whole) => `${Math.floor((100 * part) / (whole || 1) + 1e-6)}%`;
const matches = (input, text) => input.value.toLowerCase().split(/\s+/).every((word) => text.toLowerCase().includes(word));

function fill(name, found, all, makeRow) {
  $(`${name}-rows`).replaceChildren(...found.slice(0, MOST_ROWS).map(makeRow));
  const cut = found.length > MOST_ROWS ? `; the first ${MOST_ROWS} are shown` : "";
  $(`${name}-count`).textContent = `${found.length} of ${all.length}${cut}`;
}

function listView(name, fetchRows, draw) {
  let rows = [];
  $(`${name}-filters`).oninput = () => draw(rows);
  const refresh = async () => draw((rows = await fetchRows()));
  return { name, enter: refresh, refresh };
}

export const recordings = listView(
  "recordings",
  async () => (await call("recordings")).recordings.map((each, index) => ({ ...each, index })),
  (all) => fill("recordings", all.filter(({ name }) => matches($("recordings-text"), name)), all, (each) => {
    const { index, name, recorded, labelled, fair, events, unsaved } = each;
    const note = unsaved ? element("span", `${unsaved.toFixed(1)} s watched, not saved`, { className: "tag unsaved" }) : "";
    return row(
      [element("a", name, { href: linkTo(index, each.first_unlabelled) }), " ", note],
      clock(recorded),
      [element("progress", "", { max: recorded, value: labelled }), percent(labelled, recorded)],
      percent(fair, recorded),
      `${events}`,
    );
  }),
);

export const answers = listView(
  "answers",
  async () => (await call("answers")).answers.sort((a, b) => (Date.parse(b.at) || 0) - (Date.parse(a.at) || 0)),
  (all) => {
    const label = $("answers-label").value, everybody = $("answers-by").value === "everybody";
    const text = ({ recording, by, sampling, hazards }) => [state.names[recording], by, ...sampling, ...hazards.map(({ source }) => source)].join(" ");
    const found = all.filter((each) => (each.mine || everybody) && (!label || each.label === label) && matches($("answers-text"), text(each)));
    fill("answers", found, all, (each) => {
      const asCase = each.case !== null && state.queues[each.case];
      const link = ([time]) => (asCase ? `#case=${each.case}` : linkTo(each.recording, time, !each.sampling.includes("full")));
      return row(
        element("a", state.names[each.recording], { href: link(each.span) }),
        ...each.span.map((time) => time.toFixed(2)),
        [element("span", each.label, { className: `tag ${each.label}` }), each.overruled ? " changed since" : ""],
        each.hazards.map(({ span, source }) => element("a", `${numbers(span)} ${source}`, { href: link(span), className: "line" })),
        each.sampling.join(", "),
        each.by,
        Date.parse(each.at) ? new Date(each.at).toLocaleString() : each.at,
      );
    });
  },
);
