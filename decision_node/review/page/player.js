// Plays a case's camera frames with their boxes, fetching ahead of the playhead.

import { clock } from "./timeline.js";

const STEP_S = 0.1;
const FETCHERS = 2;
const STEPS_OF_NEXT_CASE = 5;

/** One case's camera views, on a grid of steps. */
class Playback {
  views = new Map();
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

  constructor(canvas, caption, { fetchView, onTime }) {
    Object.assign(this, { canvas, caption, fetchView, onTime });
    new ResizeObserver(() => this.draw()).observe(canvas);
    requestAnimationFrame((now) => this.#tick(now, now));
  }

  show(index, shown) {
    this.playback = [this.playback, this.next].find((playback) => playback?.index === index);
    this.playback ??= new Playback(index, shown);
    this.drawn = null;
    this.seek(shown.span[0]);
  }

  prepare(index, shown) {
    if (this.next?.index !== index) this.next = new Playback(index, shown);
    this.#fetchAhead();
  }

  seek(time) {
    const [first, last] = this.playback.case.view;
    this.time = Math.min(Math.max(time, first), last);
    this.onTime(this.time);
    if (this.#view() !== this.drawn) this.draw();
    this.#fetchAhead();
  }

  step(seconds) {
    this.seek(this.playback.timeOf(this.playback.stepAt(this.time + seconds)));
  }

  #view() {
    return this.playback?.views.get(this.playback.stepAt(this.time));
  }

  /** Playback waits for a frame that is late, so that none passes unseen. */
  #tick(before, now) {
    if (this.playing && this.#view()) {
      const [first, last] = this.playback.case.view;
      const time = this.time + Math.min(((now - before) / 1000) * this.speed, STEP_S);
      this.seek(time > last ? first : time);
    }
    requestAnimationFrame((next) => this.#tick(now, next));
  }

  #wanted() {
    const { playback, next, time } = this;
    const plans = [[playback, time, 10], [next, next?.case.span[0], STEPS_OF_NEXT_CASE], [playback, time]];
    for (const [each, from, count] of plans) {
      const step = each?.wanted(from, count);
      if (step !== undefined) return [each, step];
    }
  }

  #fetchAhead() {
    for (let wanted; this.#fetchers < FETCHERS && (wanted = this.#wanted()); ) this.#fetch(...wanted);
  }

  async #fetch(playback, step) {
    this.#fetchers++;
    playback.asked.add(step);
    let view;
    try {
      view = await this.fetchView(playback.index, playback.timeOf(step));
      if (view.picture) {
        view.image = Object.assign(new Image(), { src: view.picture.url });
        await new Promise((loaded) => (view.image.onload = view.image.onerror = loaded));
      }
    } catch (error) {
      view = { boxes: [], problem: error.message };
    }
    playback.views.set(step, view);
    this.#fetchers--;
    if (view === this.#view()) this.draw();
    this.#fetchAhead();
  }

  draw() {
    const view = this.#view(), { canvas } = this;
    if (!this.playback) return;
    this.caption.textContent = `${clock(this.time)} · ${describe(view)}`;
    if (!view && this.drawn) return;  // While scrubbing, the last frame is better than a flash.
    this.drawn = view;
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!view) return;
    const [width, height] = view.picture?.size ?? this.#extent(view);
    const scale = Math.min(canvas.clientWidth / width, canvas.clientHeight / height);
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.translate((canvas.clientWidth - width * scale) / 2, (canvas.clientHeight - height * scale) / 2);
    if (view.image) context.drawImage(view.image, 0, 0, width * scale, height * scale);
    drawZone(context, this.playback.case.zone, width, height, scale);
    if (!this.blind) for (const box of view.boxes) drawBox(context, box, scale);
  }

  /** With no picture its size is unknown, so the stage grows to hold the boxes seen so far. */
  #extent({ boxes }) {
    this.extent ??= [640, 360];
    this.extent = this.extent.map((side, axis) =>
      Math.min(Math.max(side, ...boxes.map(({ box }) => box[2 + axis])), 8192));
    return this.extent;
  }
}

function describe(view) {
  if (!view) return "loading";
  const camera = view.problem ?? view.picture?.topic ?? "no camera image was recorded here";
  return view.travel ? `${camera} · ${view.travel} · outlined: every listed object, in the path or not` : camera;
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
