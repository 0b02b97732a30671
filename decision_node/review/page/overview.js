// A whole recording in one strip: thumbnails to scrub over, and what is labelled.

import { $, call, clamp, clock, element, total } from "./common.js";
import { add, follow } from "./timeline.js";

const LEFT = 84, RIGHT = 10, FILM = 48, FILM_WIDTH = 72, BAND = 10;
/** The preview shows one of this many moments, so that passing again costs nothing. */
const PREVIEWS = 400;

export class Overview {
  #thumbnails = new Map();
  #fetching = Promise.resolve();

  constructor(svg, onSeek) {
    this.svg = svg;
    svg.addEventListener("pointerdown", (event) => event.button === 0 && follow(event, (event) => onSeek(this.#timeAt(event))));
    svg.addEventListener("pointermove", (event) => this.#preview(event));
    svg.addEventListener("pointerleave", () => this.#preview(null));
    new ResizeObserver(() => this.#draw()).observe(svg);
  }

  show(recording, about) {
    if (recording !== this.recording) this.#thumbnails.clear();
    Object.assign(this, { recording, about });
    this.#draw();
  }

  close() {
    this.about = null;
    this.#preview(null);
  }

  setTime(time) {
    this.time = time;
    this.playhead?.setAttribute("transform", `translate(${this.#x(time)})`);
  }

  setWatched(watched) {
    this.watched.replaceChildren();
    for (const [sampling, spans] of Object.entries(watched)) {
      for (const span of spans) this.#bar(this.watched, `watched-${sampling}`, span, 1);
    }
  }

  /** Time in which nothing was recorded takes no room. */
  #x(time) {
    const { spans } = this.about, before = spans.map(([start, end]) => [start, clamp(time, start, end)]);
    return LEFT + (total(before) / total(spans)) * (this.width - LEFT - RIGHT);
  }

  #timeOf(share) {
    let rest = clamp(share, 0, 1) * total(this.about.spans);
    const [start] = this.about.spans.find(([start, end], i, all) => rest <= end - start || i === all.length - 1 || ((rest -= end - start), false));
    return Math.min(start + rest, this.about.duration);
  }

  #shareAt(event) {
    return (event.clientX - this.svg.getBoundingClientRect().left - LEFT) / (this.width - LEFT - RIGHT);
  }

  #timeAt(event) {
    return this.#timeOf(this.#shareAt(event));
  }

  #bar(parent, kind, [start, end], band) {
    const x = this.#x(start), width = Math.max(this.#x(end) - x, 1.5);
    add(parent, "rect", { class: kind, x, width, y: this.film + 2 + band * (BAND + 2), height: BAND });
  }

  #draw() {
    const { svg, about } = this;
    if (!about || !svg.clientWidth) return;
    Object.assign(this, { width: svg.clientWidth, film: about.cameras.length ? FILM : 0 });
    const names = ["labels", "certificate", ...(about.blind ? [] : ["stops"])], whole = [0, about.duration];
    const height = this.film + 2 + names.length * (BAND + 2), inner = this.width - LEFT - RIGHT;
    svg.style.height = `${height}px`;
    svg.replaceChildren();
    const count = this.film ? Math.max(Math.round(inner / FILM_WIDTH), 1) : 0;
    for (let i = 0; i < count; i++) {
      const place = { x: LEFT + (i * inner) / count, width: inner / count - 1, height: FILM };
      add(svg, "rect", { class: "context", ...place });
      const image = add(svg, "image", { ...place, preserveAspectRatio: "xMidYMid slice" });
      this.#thumbnail((i + 0.5) / count, () => image.isConnected).then(([url]) => url && image.setAttribute("href", url));
    }
    names.forEach((name, band) => {
      add(svg, "text", { x: LEFT - 8, y: this.film + 11 + band * (BAND + 2), "text-anchor": "end" }, name);
      this.#bar(svg, "context", whole, band);
    });
    const said = about.lanes.filter(({ speaker }) => speaker !== "model").flatMap(({ stretches }) => stretches);
    for (const kind of ["hidden", "unsure", "clear", "hazard"]) {
      for (const { span } of said.filter(({ label }) => label === kind)) this.#bar(svg, `said ${kind}`, span, 0);
    }
    for (const span of about.fair_spans) this.#bar(svg, "fair", span, 1);
    for (const { span } of about.stops) this.#bar(svg, "stopped", span, 2);
    this.watched = add(svg, "g", {});
    this.setWatched(about.watched);
    this.playhead = add(svg, "line", { class: "playhead", y1: 0, y2: height });
    this.setTime(this.time ?? 0);
  }

  /** One at a time, so that a seek never waits for more than one. */
  #thumbnail(share, isWanted) {
    const { recording } = this, time = this.#timeOf(share), key = `${recording} ${time}`;
    if (this.#thumbnails.has(key)) return Promise.resolve(this.#thumbnails.get(key));
    this.#fetching = this.#fetching.then(async () => {
      if (!this.#thumbnails.has(key) && this.about && isWanted()) {
        const found = await call("thumbnails", { recording, time }).catch(() => null);
        if (found) this.#thumbnails.set(key, found.urls);
      }
      return this.#thumbnails.get(key) ?? [];
    });
    return this.#fetching;
  }

  async #preview(event) {
    const preview = $("preview");
    this.pointer = event;
    preview.hidden = !event || !this.about;
    if (preview.hidden) return;
    preview.lastElementChild.textContent = clock(this.#timeAt(event));
    const bottom = innerHeight - this.svg.getBoundingClientRect().top + 6, half = preview.offsetWidth / 2;
    Object.assign(preview.style, { left: `${clamp(event.clientX, half, innerWidth - half)}px`, bottom: `${bottom}px` });
    const share = Math.round(this.#shareAt(event) * PREVIEWS) / PREVIEWS, isLatest = () => this.pointer === event;
    const urls = this.film ? await this.#thumbnail(share, isLatest) : [];
    if (isLatest() || urls.length) preview.firstElementChild.replaceChildren(...urls.map((src) => element("img", "", { src, alt: "" })));
  }
}
