// The scores over time, and under them the lane in which hazards are dragged.

const LEFT = 34, RIGHT = 10, TOP = 16, PLOT = 108, LANE_TOP = 132, LANE = 32;
const SHORTEST_S = 0.05;

export function clock(seconds) {
  const tenths = Math.round(Math.max(seconds, 0) * 10);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function add(parent, name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return parent.appendChild(element);
}

export class Timeline {
  /** The spans drawn so far. With none, "hazard" means the whole case. */
  hazards = [];

  constructor(svg, { onSeek, onEdit }) {
    Object.assign(this, { svg, onSeek, onEdit });
    svg.addEventListener("pointerdown", (event) => this.#press(event));
    svg.addEventListener("dblclick", (event) => this.#remove(event));
    new ResizeObserver(() => this.case && this.#draw()).observe(svg);
  }

  show(shown, label) {
    Object.assign(this, { case: shown, label, hazards: shown.hazards, time: shown.span[0] });
    this.#draw();
  }

  setTime(time) {
    this.time = time;
    this.playhead.setAttribute("transform", `translate(${this.#x(time)})`);
  }

  /** Move the start (0) or the end (1) of the hazard at the playhead there, or begin another. */
  setEdge(edge) {
    const time = this.time, [start, end] = this.case.span, [first, last] = this.case.view;
    if (edge === 0) {
      const span = this.hazards.find(([, to]) => to > time);
      if (span) span[0] = time;
      else this.hazards.push([time, time < end ? end : last]);
    } else {
      const span = this.hazards.findLast(([from]) => from < time);
      if (span) span[1] = time;
      else this.hazards.push([time > start ? start : first, time]);
    }
    this.#finishEdit();
  }

  #x(time) {
    const [first, last] = this.case.view;
    const share = Math.min(Math.max((time - first) / (last - first), 0), 1);
    return LEFT + share * (this.width - LEFT - RIGHT);
  }

  #timeAt(event) {
    const [first, last] = this.case.view;
    const x = event.clientX - this.svg.getBoundingClientRect().left;
    const time = first + ((x - LEFT) / (this.width - LEFT - RIGHT)) * (last - first);
    const edge = this.case.span.find((time) => Math.abs(this.#x(time) - x) < 4);
    return edge ?? Math.min(Math.max(Math.round(time * 100) / 100, first), last);
  }

  #inLane(event) {
    return event.clientY - this.svg.getBoundingClientRect().top >= LANE_TOP;
  }

  #press(event) {
    const { span, edge } = event.target.dataset;
    const editing = this.#inLane(event);
    if (span !== undefined && !this.hazards.length) this.hazards.push([...this.case.span]);
    const pressed = this.#timeAt(event);
    let dragged = this.hazards[span], moved = false;
    const anchor = dragged ? dragged[1 - edge] : pressed;
    const move = (event) => {
      const time = this.#timeAt(event);
      this.onSeek(time);
      if (!editing || (!moved && time === pressed)) return;
      moved = true;
      if (!dragged) this.hazards.push((dragged = []));
      dragged.splice(0, 2, Math.min(anchor, time), Math.max(anchor, time));
      this.#drawLane();
    };
    const dragging = new AbortController(), options = { signal: dragging.signal };
    const release = () => {
      dragging.abort();
      if (moved) this.#finishEdit();
    };
    addEventListener("pointermove", move, options);
    addEventListener("pointerup", release, options);
    addEventListener("pointercancel", release, options);
    move(event);
  }

  #remove(event) {
    if (!this.#inLane(event)) return;
    const time = this.#timeAt(event);
    this.hazards = this.hazards.filter(([start, end]) => time < start || time > end);
    this.#finishEdit();
  }

  #finishEdit() {
    const joined = [];
    for (const [start, end] of this.hazards.sort((a, b) => a[0] - b[0])) {
      const last = joined.at(-1);
      if (last && start <= last[1]) last[1] = Math.max(last[1], end);
      else if (end - start >= SHORTEST_S) joined.push([start, end]);
    }
    this.hazards = joined;
    this.#drawLane();
    this.onEdit();
  }

  #bar(parent, kind, [start, end], y, height) {
    const x = this.#x(start);
    return add(parent, "rect", { class: kind, x, y, width: this.#x(end) - x, height });
  }

  #draw() {
    const { svg, case: { view, span } } = this;
    this.width = Math.max(svg.clientWidth, 200);
    svg.replaceChildren();
    for (const side of [[view[0], span[0]], [span[1], view[1]]]) {
      this.#bar(svg, "context", side, TOP, PLOT);
      this.#bar(svg, "context", side, LANE_TOP, LANE);
    }
    this.#drawScores(add(svg, "g", { class: "scores" }));
    this.#bar(svg, "frame", view, TOP, PLOT);
    for (const { time, action } of this.case.marks) {
      const x = this.#x(time);
      add(svg, "line", { class: "mark", x1: x, x2: x, y1: TOP - 3, y2: TOP + PLOT });
      add(svg, "text", { x, y: TOP - 6, "text-anchor": "middle" }, action.replaceAll("_", " "));
    }
    const step = [0.5, 1, 2].find((step) => view[1] - view[0] <= step * 14) ?? 5;
    for (let time = Math.ceil(view[0] / step) * step; time <= view[1]; time += step) {
      const x = Math.min(this.#x(time), this.width - 20);
      add(svg, "text", { x, y: LANE_TOP + LANE + 16, "text-anchor": "middle" }, clock(time));
    }
    this.lane = add(svg, "g", {});
    this.#drawLane();
    this.playhead = add(svg, "line", { class: "playhead", y1: TOP - 3, y2: LANE_TOP + LANE + 3 });
    this.setTime(this.time);
  }

  #drawScores(group) {
    const y = (score) => TOP + 3 + (1 - score) * (PLOT - 6);
    for (const { span, reason } of this.case.stops) {
      const bar = this.#bar(group, "stop", span, TOP, PLOT);
      add(bar, "title", {}, `stopped: ${reason}`);
      if (bar.getAttribute("width") > 90) {
        add(group, "text", { x: this.#x(span[0]) + 4, y: TOP + PLOT - 8 }, `stopped: ${reason}`);
      }
    }
    for (const score of [0, 0.5, 1]) {
      add(group, "text", { x: LEFT - 6, y: y(score) + 4, "text-anchor": "end" }, score);
    }
    this.case.traces.forEach(({ source, threshold, times, scores }, index) => {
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

  #drawLane() {
    const { lane, hazards, case: { span, view } } = this;
    const middle = LANE_TOP + LANE / 2;
    lane.replaceChildren();
    const proposed = !hazards.length, spans = proposed ? [span] : hazards;
    const calledClear = proposed && this.label === "clear";
    this.#bar(lane, "clear-time", span, LANE_TOP, LANE);
    if (!calledClear) {
      const kind = proposed ? "span proposed" : "span";
      for (const each of spans) this.#bar(lane, kind, each, LANE_TOP, LANE);
    }
    const [left, right] = span.map((time) => this.#x(time));
    if (proposed && !calledClear && right - left > 330) {
      const hint = "Hazard means all of this, unless you drag its start or end";
      add(lane, "text", { x: (left + right) / 2, y: middle + 4, "text-anchor": "middle" }, hint);
    }
    this.#bar(lane, "lane", view, LANE_TOP, LANE);
    spans.forEach((each, index) => each.forEach((time, edge) => {
      const place = { x: this.#x(time) - 5, y: LANE_TOP + 2, width: 10, height: LANE - 4, rx: 4 };
      add(lane, "rect", { class: "handle", ...place, "data-span": index, "data-edge": edge });
    }));
  }
}
