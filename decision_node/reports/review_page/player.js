// Plays a case's camera frames with their boxes, fetching ahead of the playhead.

import { clock } from "./timeline.js";

const STEP_S = 0.1;
const FETCHERS = 2;
const STEPS_OF_NEXT_CASE = 5;

/** One case's sights, on a grid of steps. */
class Film {
  sights = new Map();
  asked = new Set();

  constructor(index, shown) {
    Object.assign(this, { index, case: shown });
    [this.first, this.last] = shown.view.map((time) => this.stepAt(time));
  }

  stepAt(time) {
    return Math.round(time / STEP_S);
  }

  timeOf(step) {
    const [first, last] = this.case.view;
    return Math.min(Math.max(Number((step * STEP_S).toFixed(3)), first), last);
  }

  /** The first step not yet asked for, among so many from a time on, going round at the end. */
  wanted(time, count = Infinity) {
    const steps = this.last - this.first + 1;
    for (let ahead = 0; ahead < Math.min(count, steps); ahead++) {
      const step = this.first + ((this.stepAt(time) - this.first + ahead) % steps);
      if (!this.asked.has(step)) return step;
    }
  }
}

export class Player {
  playing = true;
  speed = 1;
  blind = false;
  #fetchers = 0;

  constructor(canvas, caption, { fetchSight, onTime }) {
    Object.assign(this, { canvas, caption, fetchSight, onTime });
    new ResizeObserver(() => this.draw()).observe(canvas);
    requestAnimationFrame((now) => this.#tick(now, now));
  }

  show(index, shown) {
    this.film = [this.film, this.next].find((film) => film?.index === index);
    this.film ??= new Film(index, shown);
    this.drawn = null;
    this.seek(shown.span[0]);
  }

  prepare(index, shown) {
    if (this.next?.index !== index) this.next = new Film(index, shown);
    this.#fetchAhead();
  }

  seek(time) {
    const [first, last] = this.film.case.view;
    this.time = Math.min(Math.max(time, first), last);
    this.onTime(this.time);
    if (this.#sight() !== this.drawn) this.draw();
    this.#fetchAhead();
  }

  step(seconds) {
    this.seek(this.film.timeOf(this.film.stepAt(this.time + seconds)));
  }

  #sight() {
    return this.film?.sights.get(this.film.stepAt(this.time));
  }

  /** Playback waits for a frame that is late, so that none passes unseen. */
  #tick(before, now) {
    if (this.playing && this.#sight()) {
      const [first, last] = this.film.case.view;
      const time = this.time + Math.min(((now - before) / 1000) * this.speed, STEP_S);
      this.seek(time > last ? first : time);
    }
    requestAnimationFrame((next) => this.#tick(now, next));
  }

  #wanted() {
    const { film, next, time } = this;
    const plans = [[film, time, 10], [next, next?.case.span[0], STEPS_OF_NEXT_CASE], [film, time]];
    for (const [each, from, count] of plans) {
      const step = each?.wanted(from, count);
      if (step !== undefined) return [each, step];
    }
  }

  #fetchAhead() {
    for (let wanted; this.#fetchers < FETCHERS && (wanted = this.#wanted()); ) this.#fetch(...wanted);
  }

  async #fetch(film, step) {
    this.#fetchers++;
    film.asked.add(step);
    let sight;
    try {
      sight = await this.fetchSight(film.index, film.timeOf(step));
      if (sight.picture) {
        sight.image = Object.assign(new Image(), { src: sight.picture.url });
        await new Promise((loaded) => (sight.image.onload = sight.image.onerror = loaded));
      }
    } catch (error) {
      sight = { boxes: [], problem: error.message };
    }
    film.sights.set(step, sight);
    this.#fetchers--;
    if (sight === this.#sight()) this.draw();
    this.#fetchAhead();
  }

  draw() {
    const sight = this.#sight(), { canvas } = this;
    if (!this.film) return;
    this.caption.textContent = `${clock(this.time)} · ${describe(sight)}`;
    if (!sight && this.drawn) return;  // While scrubbing, the last frame is better than a flash.
    this.drawn = sight;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!sight) return;
    const [width, height] = sight.picture?.size ?? this.#extent(sight);
    const scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate((canvas.clientWidth - width * scale) / 2, (canvas.clientHeight - height * scale) / 2);
    if (sight.image) context.drawImage(sight.image, 0, 0, width * scale, height * scale);
    drawZone(context, this.film.case.zone, width, height, scale);
    if (!this.blind) for (const box of sight.boxes) drawBox(context, box, scale);
  }

  /** With no picture its size is unknown, so the stage grows to hold the boxes seen so far. */
  #extent({ boxes }) {
    this.extent ??= [640, 360];
    this.extent = this.extent.map((side, axis) =>
      Math.min(Math.max(side, ...boxes.map(({ box }) => box[2 + axis])), 8192));
    return this.extent;
  }
}

function describe(sight) {
  if (!sight) return "loading";
  return sight.problem ?? sight.picture?.topic ?? "no camera image was recorded here";
}

function drawZone(context, { x_px, y_px }, width, height, scale) {
  if (!x_px && !y_px) return;
  const [left, right] = [x_px?.[0] ?? 0, x_px?.[1] ?? width].map((x) => x * scale);
  const [top, bottom] = [y_px?.[0] ?? 0, y_px?.[1] ?? height].map((y) => y * scale);
  Object.assign(context, { strokeStyle: "#6fd3ff", lineWidth: 1.5 });
  context.setLineDash([7, 5]);
  context.strokeRect(left, top, right - left, bottom - top);
  context.setLineDash([]);
}

function drawBox(context, { box, score, name, counts }, scale) {
  const [left, top, right, bottom] = box.map((value) => value * scale);
  const colour = counts ? "#ffc233" : "#aab2ba";
  Object.assign(context, { strokeStyle: colour, fillStyle: colour, lineWidth: counts ? 2.5 : 1 });
  context.strokeRect(left, top, right - left, bottom - top);
  if (!counts) return;
  context.font = "600 12px system-ui, sans-serif";
  const text = `${name ?? ""} ${score.toFixed(2)}`.trim(), y = Math.max(top - 17, 0);
  context.fillRect(left - 1, y, context.measureText(text).width + 10, 17);
  context.fillStyle = "#14181c";
  context.fillText(text, left + 4, y + 13);
}
