// The scores over time, under them the lane in which hazards are dragged, and the saved labels.

import { clamp, clock, numbers } from "./common.js";

const LEFT = 84, RIGHT = 10, TOP = 16, LANE = 32, ROW = 15, AXIS = 22;
const PLOT = 108, BLIND_PLOT = 22;
/** A press that moves less than this is a click, however the hand shook. */
const DRAG_PX = 6;

export function add(parent, name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return parent.appendChild(element);
}

/** Calls `move` for the press and as the pointer moves, and `release` once. */
export function follow(event, move, release = () => {}) {
  const dragging = new AbortController(), options = { signal: dragging.signal };
  addEventListener("pointermove", move, options);
  for (const name of ["pointerup", "pointercancel"]) {
    addEventListener(name, () => (dragging.abort(), release()), options);
  }
  move(event);
}

export class Timeline {
  constructor(svg, { onSeek, onDrag, onRemove }) {
    Object.assign(this, { svg, onSeek, onDrag });
    svg.addEventListener("pointerdown", (event) => event.button === 0 && this.#press(event));
    svg.addEventListener("dblclick", (event) => this.#inLane(event) && onRemove(this.#timeAt(event)));
    new ResizeObserver(() => this.draw()).observe(svg);
  }

  /** `shown` has a view, lanes and scores; a case also has a span, and a recording what was watched. */
  show(shown, draft) {
    Object.assign(this, { shown, draft });
    this.draw();
  }

  setTime(time) {
    this.time = time;
    this.playhead?.setAttribute("transform", `translate(${this.#x(time)})`);
  }

  #x(time) {
    const [first, last] = this.shown.view;
    return LEFT + clamp((time - first) / (last - first), 0, 1) * (this.width - LEFT - RIGHT);
  }

  #timeAt(event) {
    const { view: [first, last], span = [] } = this.shown;
    const x = event.clientX - this.svg.getBoundingClientRect().left;
    const time = first + ((x - LEFT) / (this.width - LEFT - RIGHT)) * (last - first);
    return span.find((time) => Math.abs(this.#x(time) - x) < 4) ?? clamp(time, first, last);
  }

  #inLane(event) {
    const y = event.clientY - this.svg.getBoundingClientRect().top;
    return y >= this.laneTop && y <= this.laneTop + LANE;
  }

  #press(event) {
    const { draft } = this, { hazard: index, edge } = event.target.dataset;
    const editing = this.#inLane(event), pressed = this.#timeAt(event), pressedX = event.clientX;
    let dragged, anchor = pressed, time;
    const move = (event) => {
      time = this.#timeAt(event);
      this.onSeek(time);
      if (!editing || (!dragged && Math.abs(event.clientX - pressedX) < DRAG_PX)) return;
      if (!dragged) {
        dragged = draft.hazards[index] ?? draft.add(...(index ? this.shown.span : [pressed, pressed]));
        if (index) anchor = dragged[edge === "start" ? "end" : "start"];
      }
      Object.assign(dragged, { start: Math.min(anchor, time), end: Math.max(anchor, time) });
      this.drawLane();
    };
    this.dragging = true;
    follow(event, move, () => {
      this.dragging = false;
      if (dragged) this.onDrag(draft, dragged, index ? [time] : [anchor, time]);
    });
  }

  #bar(parent, kind, [start, end], y, height, title) {
    const [first, last] = this.shown.view, x = this.#x(start);
    if (end < first || start > last) return null;
    const bar = add(parent, "rect", { class: kind, x, y, width: Math.max(this.#x(end) - x, end > start ? 1 : 0), height });
    if (title) add(bar, "title", {}, title);
    return bar;
  }

  draw() {
    if (!this.shown) return;
    const { svg, shown: { view, span, lanes, marks = [] } } = this, { classList } = document.body;
    const below = 8 + LANE + 3 + lanes.length * ROW + AXIS;
    const least = TOP + (classList.contains("blind") ? BLIND_PLOT : PLOT) + below;
    svg.style.flexBasis = `${least}px`;
    this.width = Math.max(svg.clientWidth, 200);
    this.plot = Math.max(svg.clientHeight, least) - TOP - below;
    this.laneTop = TOP + this.plot + 8;
    svg.replaceChildren();
    for (const side of span ? [[view[0], span[0]], [span[1], view[1]]] : []) {
      this.#bar(svg, "context", side, TOP, this.plot);
      this.#bar(svg, "context", side, this.laneTop, LANE);
    }
    const scores = add(svg, "g", { class: "scores" });
    this.#drawScores(scores);
    add(svg, "text", { class: "blind-note", x: LEFT + 6, y: TOP + 15 }, "Scores are hidden. Drag here to scrub.");
    this.#bar(svg, "frame", view, TOP, this.plot);
    for (const { time, action } of marks) {
      const x = this.#x(time), group = action === "mark_staged" ? svg : scores;
      add(group, "line", { class: "mark", x1: x, x2: x, y1: TOP - 3, y2: TOP + this.plot });
      add(group, "text", { x, y: TOP - 6, "text-anchor": "middle" }, action.replaceAll("_", " "));
    }
    const name = (text, y) => add(svg, "text", { x: LEFT - 8, y, "text-anchor": "end" }, text);
    name("this answer", this.laneTop + LANE / 2 + 4);
    lanes.forEach((lane, row) => {
      const y = this.laneTop + LANE + 3 + row * ROW, who = lane.name.replace(/^model:judge:/i, "judge ");
      name(who.length > 12 ? `${who.slice(0, 10)}…` : who, y + 10);
      for (const { span, label, source } of lane.stretches) {
        const title = `${lane.name}: ${label} from ${numbers(span)}${source && ` (${source})`}`;
        this.#bar(svg, `said ${label}`, span, y, ROW - 3, title)?.setAttribute("data-speaker", lane.speaker);
      }
    });
    const bottom = this.laneTop + LANE + 3 + lanes.length * ROW;
    const step = [0.5, 1, 2].find((step) => view[1] - view[0] <= step * 14) ?? 5;
    for (let time = Math.ceil(view[0] / step) * step; time <= view[1]; time += step) {
      add(svg, "text", { x: Math.min(this.#x(time), this.width - 20), y: bottom + 14, "text-anchor": "middle" }, clock(time));
    }
    this.lane = add(svg, "g", {});
    this.drawLane();
    this.playhead = add(svg, "line", { class: "playhead", y1: TOP - 3, y2: bottom });
    this.setTime(this.time ?? view[0]);
  }

  #drawScores(group) {
    const { stops = [], traces = [] } = this.shown, { plot } = this;
    const y = (score) => TOP + 3 + (1 - score) * (plot - 6);
    for (const { span, reason } of stops) {
      if (this.#bar(group, "stop", span, TOP, plot, `stopped: ${reason}`)?.getAttribute("width") > 90) {
        add(group, "text", { x: this.#x(span[0]) + 4, y: TOP + plot - 8 }, `stopped: ${reason}`);
      }
    }
    for (const score of [0, 0.5, 1]) {
      add(group, "text", { x: LEFT - 8, y: y(score) + 4, "text-anchor": "end" }, score === 1 ? "score 1" : score);
    }
    traces.forEach(({ source, threshold, times, scores }, index) => {
      const own = add(group, "g", { class: `source-${index % 3}` });
      // A line across invalid or missing frames would show scores that nobody measured.
      const joins = (i) => i > 0 && scores[i - 1] !== null && times[i] - times[i - 1] < 1;
      const point = (score, i) => `${joins(i) ? "L" : "M"}${this.#x(times[i])} ${y(score)}h0`;
      const d = scores.map((score, i) => (score === null ? "" : point(score, i))).join("");
      const level = y(threshold), right = this.width - RIGHT;
      add(own, "line", { class: "threshold", x1: LEFT, x2: right, y1: level, y2: level });
      add(own, "path", { class: "trace", d });
      const legend = { class: "legend", x: LEFT + 5 + 170 * index, y: level - 4 };
      add(own, "text", legend, `${source}: threshold ${Number(threshold.toPrecision(3))}`);
    });
  }

  drawLane() {
    const { lane, laneTop: top, draft, shown: { span, view, watched = {}, label } } = this;
    lane.replaceChildren();
    if (span) this.#bar(lane, label === "unsure" && !draft.hazards.length ? "unsure" : "clear", span, top, LANE);
    for (const [sampling, spans] of Object.entries(watched)) {
      for (const each of spans) this.#bar(lane, `watched-${sampling}`, each, top, LANE);
    }
    const proposed = span && !draft.hazards.length, hint = (text, [start, end]) => {
      const [left, right] = [this.#x(start), this.#x(end)];
      if (right - left > 330) add(lane, "text", { x: (left + right) / 2, y: top + LANE / 2 + 4, "text-anchor": "middle" }, text);
    };
    if (proposed && !label) {
      this.#bar(lane, "proposed", span, top, LANE);
      hint("Hazard means all of this, unless you drag its start or end", span);
    }
    for (const hazard of draft.hazards) {
      const bar = this.#bar(lane, draft.isSaved(hazard) ? "span" : "span drawn", [hazard.start, hazard.end], top, LANE);
      if (bar?.getAttribute("width") > 16 + 7 * hazard.source.length) {
        add(lane, "text", { class: "source", x: this.#x(hazard.start) + 9, y: top + LANE / 2 + 4 }, hazard.source);
      }
    }
    this.#bar(lane, "lane", view, top, LANE);
    (proposed ? [{ start: span[0], end: span[1] }] : draft.hazards).forEach((hazard, index) => {
      for (const edge of ["start", "end"].filter((edge) => hazard[edge] >= view[0] && hazard[edge] <= view[1])) {
        const place = { x: this.#x(hazard[edge]) - 5, y: top + 2, width: 10, height: LANE - 4, rx: 4 };
        add(lane, "rect", { class: "handle", ...place, "data-hazard": index, "data-edge": edge });
      }
    });
  }
}
