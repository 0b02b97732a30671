// The hazards on the timeline. Nothing here is saved until the person answers, and what they
// changed is kept in the browser until then. Tabs share it, as they share the watched time: a tab
// without the drawing would save that time as clear.

const SHORTEST_S = 0.01;
/** S and E move the edge of a hazard that is this near, and otherwise begin another. */
const NEAR_S = 2;
const PREFIX = `draft ${JSON.stringify(document.getElementById("by").textContent)} `;

const same = (a, b) => a.start === b.start && a.end === b.end && a.source === b.source;
const missingFrom = (others) => (hazard) => !others.some((other) => same(hazard, other));

/** Each unsaved drawing's place, as it was given to its Draft. */
export function unsavedDrafts() {
  const keys = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
  return keys.map((key) => JSON.parse(localStorage[key]).place);
}

export class Draft {
  /** The hazard that S began, which grows with the playhead until E. */
  growing = null;

  /** `saved` is what the label file says: hazards, each with a start, an end and a source. */
  constructor(key, place, saved) {
    Object.assign(this, { key: PREFIX + key, place, saved });
    this.load();
    this.finishEdit();
  }

  load() {
    const { added = [], removed = [] } = JSON.parse(localStorage.getItem(this.key)) ?? {};
    this.hazards = [...this.saved.filter(missingFrom(removed)), ...added].map((hazard) => ({ ...hazard }));
    this.growing = null;
  }

  get added() {
    return this.hazards.filter(missingFrom(this.saved));
  }

  get removed() {
    return this.saved.filter(missingFrom(this.hazards));
  }

  get changed() {
    return this.added.length + this.removed.length > 0;
  }

  isSaved(hazard) {
    return !missingFrom(this.saved)(hazard);
  }

  at(time) {
    return this.hazards.findLast(({ start, end }) => start <= time && time <= end);
  }

  add(start, end) {
    this.hazards.push({ start, end, source: "" });
    return this.hazards.at(-1);
  }

  remove(hazard) {
    this.hazards = this.hazards.filter((each) => each !== hazard);
    this.finishEdit();
  }

  /** A new hazard lasts until `end`. */
  startAt(time, end) {
    const hazard = this.hazards.find((each) => each.end > time && each.start < time + NEAR_S);
    if (hazard) hazard.start = time;
    return hazard ? null : this.add(time, end);
  }

  /** With no hazard to end, one is made from `start`, if that is given. */
  endAt(time, start) {
    const reach = start === undefined ? NEAR_S : Infinity;
    const earlier = this.hazards.findLast((each) => each.start < time && each.end > time - reach);
    const hazard = this.growing?.start < time ? this.growing : earlier;
    if (hazard) hazard.end = time;
    else if (start !== undefined) this.add(start, time);
    this.growing = null;
    return Boolean(hazard) || start !== undefined;
  }

  /** Join what overlaps. Hazards of two sources stay apart. */
  finishEdit() {
    const joined = [];
    for (const hazard of this.hazards.sort((a, b) => a.start - b.start)) {
      const meets = ({ end, source }) => hazard.start <= end && (source === hazard.source || !source || !hazard.source);
      const other = joined.findLast(meets);
      if (other) Object.assign(other, { end: Math.max(other.end, hazard.end), source: other.source || hazard.source });
      else if (hazard.end - hazard.start >= SHORTEST_S || this.isSaved(hazard)) joined.push(hazard);
      if (other && this.growing === hazard) this.growing = other;
    }
    this.hazards = joined;
    if (!joined.includes(this.growing)) this.growing = null;
    const { added, removed, place } = this;
    if (this.changed) localStorage.setItem(this.key, JSON.stringify({ added, removed, place }));
    else localStorage.removeItem(this.key);
  }

  /** Drop the drawing, for the hazards that were saved before or have been now. */
  revert(saved = this.saved) {
    [this.saved, this.hazards] = [saved, saved.map((hazard) => ({ ...hazard }))];
    this.finishEdit();
  }
}

/** As a request names them. */
export function hazardFields(hazards) {
  return { hazards: hazards.map(({ start, end }) => [start, end]), hazard_sources: hazards.map(({ source }) => source) };
}
