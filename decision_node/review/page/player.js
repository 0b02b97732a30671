// Plays a recording from short clips, fetching ahead of the playhead.

import { call, clamp, complain } from "./common.js";

/** Up to this speed every picture is drawn, and playback slows down if it has to. */
export const EVERY_PICTURE_UP_TO = 4;

const WHOLE = { length: 0.5, step: 0 }, THINNED = { length: 4, step: 0.4 };
const FETCHERS = 2, CLIPS_AHEAD = 6, CLIPS_KEPT = 80;
/** As on the server, a picture stays on show for at most this long. */
const STANDS_S = 1.1;
const SETTLES_S = 0.15, PLAIN_STEP_S = 0.1, TINY_S = 1e-6;

async function fetchClip(request) {
  const clip = await call("clip", request);
  const loads = clip.pictures.flat().filter(({ url }) => url).map((picture) => new Promise((done) => {
    const image = Object.assign(new Image(), { src: picture.url });
    image.onload = () => done(Object.assign(picture, { image, url: null }));
    image.onerror = () => done(Object.assign(picture, { problem: "the browser cannot read this picture", lost: true }));
  }));
  await Promise.all(loads);
  return { ...clip, end: request.to };
}

export class Player {
  playing = false;
  speed = 1;
  /** Told of all that is played, if set. Playback waits until it `follows`. */
  watcher = null;
  #clips = new Map();
  #fetching = 0;

  constructor({ onFrame, onTime, onEnd }) {
    Object.assign(this, { onFrame, onTime, onEnd });
    requestAnimationFrame((now) => this.#tick(now, now));
  }

  /** A reel is a recording, whether it is blind, and the spans of it to play. */
  show(reel, time) {
    Object.assign(this, { reel, next: null });
    if (reel) this.seek(time);
  }

  /** Fetch the opening of what will be shown next. */
  prepare(reel, time) {
    this.next = { reel, time };
    this.#fetchAhead();
  }

  seek(time) {
    const { spans } = this.reel;
    this.#moveTo(clamp(time, spans[0][0], spans.at(-1)[1]));
    this.#fetchAhead();
  }

  /** Seek, and once the clip is here come to rest on the nearest frame. */
  async settle(time) {
    this.seek(time);
    const { reel, time: sought } = this, clip = await this.#entry(reel, WHOLE, sought).arrived;
    if (clip && !this.playing && reel === this.reel && sought === this.time) this.seek(nearest(clip, sought));
  }

  /** The time of the frame that is shown when the playhead is put at a time, or is there. */
  async frameTime(time, settled = false) {
    const clip = await this.#load(this.#entry(this.reel, WHOLE, time));
    if (!clip) return time;
    const at = settled ? time : nearest(clip, time);
    return clip.times.findLast((each) => each <= at + TINY_S && at - each < STANDS_S) ?? at;
  }

  /** To the next frame or the one before. Stepping forwards counts as watching. */
  async step(direction) {
    const { reel, time } = this;
    let target = null, crossed = 0;
    for (let from = time; target === null && Math.abs(from - time) < STANDS_S; from += direction * WHOLE.length) {
      const clip = await this.#load(this.#entry(reel, WHOLE, from));
      if (!clip) return;
      const beyond = clip.times.filter((each) => (each - time) * direction > TINY_S);
      target = beyond.at(direction > 0 ? 0 : -1) ?? null;
      if (target !== null) crossed = count(clip, time, target);
    }
    target = clamp(target ?? time + direction * PLAIN_STEP_S, reel.spans[0][0], reel.spans.at(-1)[1]);
    await this.#load(this.#entry(reel, WHOLE, target));
    if (direction > 0) await this.watcher?.begin(time);
    if (reel !== this.reel || time !== this.time) return;
    this.seek(target);
    if (direction > 0) this.watcher?.played(time, target, crossed, 1);
  }

  get #kind() {
    return this.playing && this.speed > EVERY_PICTURE_UP_TO ? THINNED : WHOLE;
  }

  #moveTo(time, clip = this.#entry(this.reel, this.#kind, time).clip) {
    this.time = time;
    this.onTime(time);
    const onShow = (each) => each.time <= time + TINY_S && time - each.time < STANDS_S;
    // A camera's first picture also stands for the moment before it.
    const shown = (own) => own.findLast(onShow) ?? own.find((each) => Math.abs(each.time - time) < SETTLES_S);
    this.onFrame(clip && {
      pictures: clip.pictures.map(shown),
      plans: clip.plans.findLast((each) => each.time <= time + TINY_S)?.plans ?? [],
    });
  }

  #tick(before, now) {
    requestAnimationFrame((next) => this.#tick(now, next));
    if (!this.playing || !this.reel) return;
    const { time, reel: { spans, loops } } = this, span = spans.find(([, end]) => time < end);
    if (!span) return loops ? this.seek(spans[0][0]) : this.onEnd();
    if (time < span[0]) return this.seek(span[0]);
    const { clip } = this.#entry(this.reel, this.#kind, time);
    this.#fetchAhead();
    if (!clip || (this.watcher && !this.watcher.follows(time))) return;
    let to = Math.min(time + Math.min((now - before) / 1000, 0.1) * this.speed, clip.end, span[1]);
    for (const own of this.#kind === WHOLE ? clip.pictures : []) {
      const [, second] = own.filter((each) => each.time > time);
      if (second) to = Math.max(Math.min(to, second.time - 2 * TINY_S), Math.min(to, time + TINY_S));
    }
    this.#moveTo(to, clip);
    this.watcher?.played(time, to, count(clip, time, to), this.speed);
  }

  #entry({ recording, blind }, { length, step }, time) {
    const from = Math.floor(time / length) * length, key = [recording, blind, step, from].join();
    const entry = this.#clips.get(key) ?? { key, request: { recording, blind, step, from, to: from + length } };
    entry.arrived ??= new Promise((resolve) => (entry.resolve = resolve));
    this.#clips.delete(key);
    this.#clips.set(key, entry);
    if (this.#clips.size > CLIPS_KEPT) this.#clips.delete(this.#clips.keys().next().value);
    return entry;
  }

  /** The clip at the playhead comes first and alone, so that a seek does not wait for others. */
  #fetchAhead() {
    const { reel, next, time } = this, kind = this.#kind;
    if (!reel) return;
    const wanted = [this.#entry(reel, kind, time)];
    if (wanted[0].clip) {
      const ahead = Array.from({ length: this.playing ? CLIPS_AHEAD : 1 }, (_, i) => time + (i + 1) * kind.length);
      wanted.push(...ahead.filter((at) => at - kind.length < reel.spans.at(-1)[1]).map((at) => this.#entry(reel, kind, at)));
      if (reel.loops && ahead.at(-1) > reel.spans.at(-1)[1]) wanted.push(this.#entry(reel, kind, reel.spans[0][0]));
      if (next) wanted.splice(2, 0, this.#entry(next.reel, WHOLE, next.time));
    }
    for (const entry of wanted) if (!entry.asked && this.#fetching < FETCHERS) this.#load(entry);
  }

  #load(entry) {
    if (!entry.asked) this.#fetch(entry);
    return entry.arrived;
  }

  async #fetch(entry) {
    entry.asked = true;
    this.#fetching++;
    entry.clip = await fetchClip(entry.request).catch((error) => {
      this.#clips.delete(entry.key);
      complain(`the pictures cannot be shown: ${error.message}`);
      this.onEnd(error);
    });
    this.#fetching--;
    entry.resolve(entry.clip);
    if (!entry.clip || !this.reel) return;
    if (entry === this.#entry(this.reel, this.#kind, this.time)) this.#moveTo(this.time);
    this.#fetchAhead();
  }
}

function nearest({ times }, time) {
  const apart = (each) => Math.abs(each - time);
  return times.filter((each) => apart(each) <= SETTLES_S).sort((a, b) => apart(a) - apart(b))[0] ?? time;
}

/** The pictures that came on show after one time and up to another. */
function count({ pictures }, from, to) {
  return pictures.flat().filter(({ time, lost }) => from < time && time <= to && !lost).length;
}
