// One tile for each camera, and one for each view from above.

import { element } from "./common.js";

const ZONE = "#1aa3dd", COUNTS = "#ffc233", OTHER = "#aab2ba", INK = "#1d2329", GRID = "#dfe3e7";
const FONT = "600 12px system-ui, sans-serif";

export class Tiles {
  /** Hides the boxes and the objects of a frame that has them. */
  blind = false;
  #tiles = [];

  constructor(viewer, onChoose) {
    Object.assign(this, { viewer, onChoose });
    new ResizeObserver(() => this.#paint()).observe(viewer);
  }

  /** With `reserved`, a camera keeps its tile while it has no picture. */
  show(cameras, reserved) {
    Object.assign(this, { cameras, reserved, frame: null });
    for (const { canvas } of this.#tiles) canvas.width = 0;
  }

  draw(frame, when) {
    const shown = (each) => each && [...each.pictures, each.plans];
    const before = shown(this.frame);
    this.when = when;
    // While scrubbing, the last frame is better than a flash.
    this.loading = !frame;
    if (frame && !(before && shown(frame).every((part, i) => part === before[i] || part?.length === 0))) {
      this.frame = frame;
      this.#paint();
    }
    this.#caption();
  }

  redraw() {
    this.#paint();
  }

  #parts() {
    const { pictures, plans } = this.frame;
    const cameras = this.cameras.map((camera, index) => ({ camera, picture: pictures[index] }));
    const pictured = pictures.some(Boolean) || (this.reserved && !plans.length);
    return [...(pictured ? cameras : []), ...plans.map((plan) => ({ plan }))];
  }

  #paint() {
    if (!this.frame) return;
    const parts = this.#parts(), { viewer } = this;
    document.body.classList.toggle("no-picture", !parts.length);
    while (this.#tiles.length > parts.length) this.#tiles.pop().figure.remove();
    while (this.#tiles.length < parts.length) this.#addTile();
    const sizeWith = (columns) =>
      Math.min(viewer.clientWidth / columns / 4, viewer.clientHeight / Math.ceil(parts.length / columns) / 3);
    const [columns] = parts.map((_, index) => index + 1).sort((a, b) => sizeWith(b) - sizeWith(a));
    viewer.style.gridTemplateColumns = `repeat(${columns ?? 1}, minmax(0, 1fr))`;
    parts.forEach((part, index) => {
      const { canvas } = Object.assign(this.#tiles[index], { part });
      const width = canvas.clientWidth, height = canvas.clientHeight, context = canvas.getContext("2d");
      const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
      if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
      context.save();
      context.scale(devicePixelRatio, devicePixelRatio);
      context.clearRect(0, 0, width, height);
      context.font = FONT;
      if (part.plan) drawPlan(context, part.plan, width, height, this.blind);
      else drawCamera(context, part, width, height, this.blind);
      context.restore();
    });
    this.#caption();
  }

  #caption() {
    this.#tiles.forEach(({ caption, part: { camera, picture, plan } }, index) => {
      const unplaced = this.blind ? 0 : plan?.objects.filter(({ place }) => !place).length;
      const words = plan
        ? [plan.title, plan.words, unplaced && `${unplaced} with no known place`, !this.blind && plan.remembers && "the score counts someone seen earlier"]
        : [camera.topic, this.cameras.length > 1 && (camera.sources.join(", ") || "no detector"), picture?.problem];
      caption.textContent = [index === 0 && this.when, this.loading && "loading", ...words].filter(Boolean).join(" · ");
    });
  }

  #addTile() {
    const [figure, canvas, caption] = ["figure", "canvas", "figcaption"].map((name) => element(name));
    const tile = { figure, canvas, caption };
    if (!this.#tiles.length) [canvas.id, caption.id] = ["picture", "caption"];
    canvas.onclick = () => tile.part.camera?.sources.length === 1 && this.onChoose(tile.part.camera.sources[0]);
    figure.append(canvas, caption);
    this.viewer.append(figure);
    this.#tiles.push(tile);
  }
}

function drawCamera(context, { camera, picture }, fullWidth, fullHeight, blind) {
  if (!picture?.image) {
    Object.assign(context, { fillStyle: "#5d666f", textAlign: "center", font: "15px system-ui, sans-serif" });
    const words = picture ? "This picture cannot be read" : "No picture was recorded at this moment";
    return context.fillText(words, fullWidth / 2, fullHeight / 2);
  }
  const scale = Math.min(fullWidth / picture.size[0], fullHeight / picture.size[1]);
  const [width, height] = picture.size;
  context.translate((fullWidth - width * scale) / 2, (fullHeight - height * scale) / 2);
  context.drawImage(picture.image, 0, 0, width * scale, height * scale);
  for (const { x_px, y_px } of camera.zones.filter((zone) => zone.x_px || zone.y_px)) {
    const [left, right] = [x_px?.[0] ?? 0, x_px?.[1] ?? width].map((x) => x * scale);
    const [top, bottom] = [y_px?.[0] ?? 0, y_px?.[1] ?? height].map((y) => y * scale);
    Object.assign(context, { strokeStyle: ZONE, lineWidth: 2 });
    context.setLineDash([7, 5]);
    context.strokeRect(left, top, right - left, bottom - top);
    context.setLineDash([]);
  }
  for (const found of blind ? [] : picture.boxes) {
    const [left, top, right, bottom] = found.box.map((value) => value * scale);
    Object.assign(context, { strokeStyle: found.counts ? COUNTS : OTHER, lineWidth: found.counts ? 2.5 : 1 });
    context.strokeRect(left, top, right - left, bottom - top);
    if (found.counts) drawName(context, found, left - 1, Math.max(top - 17, 0));
  }
}

function drawName(context, { name, score, counts }, x, y) {
  const text = `${name ?? ""} ${score.toFixed(2)}`.trim();
  context.fillStyle = counts ? COUNTS : GRID;
  context.fillRect(x, y, context.measureText(text).width + 10, 17);
  context.fillStyle = INK;
  context.fillText(text, x + 5, y + 13);
}

/** Ahead is up. A place is metres ahead and metres to the left. */
function drawPlan(context, { corners: [low, high], robot, zone, present, objects }, width, height, blind) {
  const scale = Math.min(height / (high[0] - low[0]), width / (high[1] - low[1]));
  const middle = [0, 1].map((axis) => (low[axis] + high[axis]) / 2);
  const pixel = (ahead, left) => [width / 2 - (left - middle[1]) * scale, height / 2 - (ahead - middle[0]) * scale];
  const stroke = (lines, strokeStyle, lineWidth) => {
    Object.assign(context, { strokeStyle, lineWidth, lineCap: "round" });
    context.beginPath();
    for (const line of lines) {
      context.moveTo(...pixel(line[0], line[1]));
      context.lineTo(...pixel(line[2], line[3]));
    }
    context.stroke();
  };
  const every = [1, 2, 5, 10, 20].find((metres) => metres * scale >= 36) ?? 50;
  const reach = Math.max(width, height) / scale / 2;
  const ticks = (axis) => Array.from({ length: Math.ceil((2 * reach) / every) + 2 },
    (_, i) => (Math.floor((middle[axis] - reach) / every) + i) * every);
  stroke(ticks(0).map((at) => [at, middle[1] - reach, at, middle[1] + reach]), GRID, 1);
  stroke(ticks(1).map((at) => [middle[0] - reach, at, middle[0] + reach, at]), GRID, 1);
  context.fillStyle = "#5d666f";
  for (const at of ticks(0)) context.fillText(`${at} m`, 6, pixel(at, 0)[1] - 3);
  stroke(present, "#2e8b57", 1.5);
  stroke(zone, ZONE, 2.5);
  stroke(robot, INK, 2.5);
  for (const found of blind ? [] : objects.filter(({ place }) => place)) {
    const [x, y] = pixel(...found.place), inside = x >= 0 && x <= width && y >= 0 && y <= height;
    // One that lies off the ground shown is a small dot at the edge.
    const at = [Math.min(Math.max(x, 3), width - 3), Math.min(Math.max(y, 3), height - 3)];
    Object.assign(context, { fillStyle: found.counts ? COUNTS : OTHER, strokeStyle: INK, lineWidth: 1 });
    context.beginPath();
    context.arc(...at, inside ? 7 : 3, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
    if (inside && (found.counts || objects.length <= 8)) drawName(context, found, x + 11, y - 8);
  }
}
