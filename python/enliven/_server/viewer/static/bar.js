// A state's time as a bar, with its lock, cancel windows, cues and a playhead. Times are in ticks from entry.

import { svg } from "./dom.js";
import { cut, decimal, gameTime } from "./format.js";
import { WIDTH } from "./layout.js";

const AXIS = 13, TRACK = 17, LANE = 16, LETTER = 6, MARGIN = 5;
const MOST_LANES = 8, MOST_LANES_KEPT = 4, MOST_LOOPS = 60, MOST_LETTERS = 30;
const PAGE_SECONDS = 5;

const widthOf = (text) => [...text].length * LETTER + 2 * MARGIN;

/**
 * The ticks that the bar spans. With no end to fit, it is a page that holds all that the state times,
 * and the playhead goes on to the next.
 */
function spanOf({ longest, loop, lock, windows, cues }, length, rate) {
  if (length !== null) return Math.max(length, longest ?? 1);
  const times = [Number(lock) || 0, ...windows.map((it) => it.closes ?? it.opens), ...cues.map((it) => it.at)];
  const last = Math.max(...times), unit = lock === "loop" ? loop : rate;
  return unit * (last ? Math.ceil((1.25 * last) / unit) : lock === "loop" ? 3 : PAGE_SECONDS);
}

/** Where everything goes on one page of one state's bar. */
class Page {
  constructor(times, length, rate, age = 0) {
    const span = spanOf(times, length, rate), from = length === null ? span * Math.floor(age / span) : 0;
    Object.assign(this, { times, length, rate, span, from, end: length ?? from + span });
  }

  x(tick) {
    return WIDTH * Math.min(Math.max(0, (tick - this.from) / this.span), 1);
  }

  seconds(...ticks) {
    return `${ticks.map((it) => decimal(it / this.rate, 3)).join("..")} s`;
  }

  get lockText() {
    const { lock, loop } = this.times;
    if (lock === "loop") return `locked, opens every ${this.seconds(loop)}`;
    if (lock === "end") return this.length === null ? "locked" : "locked until it ends";
    return lock > this.from ? `locked for ${this.seconds(lock)}` : lock ? "unlocked" : "no lock";
  }

  get endText() {
    const { shortest, longest } = this.times;
    if (this.length === null) return `open-ended · ${this.timeText(this.end)}`;
    const range = shortest === longest ? "" : `, drawn from ${this.seconds(shortest, longest)}`;
    return `ends at ${this.timeText(this.end)}${range}`;
  }

  timeText(tick) {
    return tick < 60 * this.rate ? this.seconds(tick) : gameTime(tick / this.rate).replace(/\.0$/, "");
  }

  /** The windows and cues, each with a label and the first lane that has room for both. */
  marks() {
    const lanes = [], marks = [...this.#windows(), ...this.#cues()];
    for (const mark of marks) {
      const { left, right, label } = mark, width = widthOf(label);
      // Inside the mark or else after it, before it, or over it.
      const fits = (it) => it >= 0 && it + width <= WIDTH;
      const start = [right - left >= width ? left : right, left - width].find(fits) ?? Math.min(left, WIDTH - width);
      const extent = [Math.min(left, start), Math.max(right, start + width)];
      const free = lanes.findIndex((it) => it.every(([a, b]) => b <= extent[0] || a >= extent[1]));
      const lane = free < 0 ? lanes.length : free, isBefore = start + width === left;
      if (lane < MOST_LANES) (lanes[lane] ??= []).push(extent);
      Object.assign(mark, { lane, anchor: isBefore ? "end" : "start", textX: isBefore ? left - MARGIN : start + MARGIN });
    }
    const shown = marks.filter((it) => it.lane < MOST_LANES), omitted = marks.length - shown.length;
    return { shown, omitted, lanes: lanes.length + Math.sign(omitted) };
  }

  #cues() {
    const due = this.times.cues.filter(({ at }) => at >= this.from && at <= this.end);
    return due.toSorted((a, b) => a.at - b.at).map(({ name, at }) => ({
      kind: "cue",
      label: `${cut(name, MOST_LETTERS)} ${this.seconds(at)}`,
      title: `The cue ${name}, at ${this.seconds(at)}`,
      opens: at,
      closes: Infinity,
      left: this.x(at) - 3,
      right: this.x(at) + 3,
    }));
  }

  #windows() {
    const due = this.times.windows.filter(({ opens, closes }) => opens < this.end && (closes ?? Infinity) >= this.from);
    return [...Map.groupBy(due, (it) => `${it.opens} ${it.closes}`).values()].map((alike) => {
      const { opens, closes } = alike[0], targets = alike.map((it) => it.target).join(", ");
      const when = closes === null ? `from ${this.seconds(opens)}` : this.seconds(opens, closes);
      return {
        kind: "window",
        label: `→ ${cut(targets, MOST_LETTERS)} ${when}`,
        title: `A cancel window for ${targets}, ${when}`,
        opens,
        closes: closes ?? Infinity,
        left: this.x(opens),
        right: Math.max(this.x(Math.min(closes ?? Infinity, this.end)), this.x(opens) + 2),
      };
    });
  }
}

function drawMark({ kind, label, title, left, right, lane, textX, anchor }) {
  const y = AXIS + TRACK + 2 + lane * LANE;
  const shape = kind === "cue"
    ? svg("path", { d: `M${left + 3},${y + 3} l4,4 l-4,4 l-4,-4 z` })
    : svg("rect", { x: left, y, width: right - left, height: LANE - 2, rx: 2 });
  const text = svg("text", { x: textX, y: y + 11, "text-anchor": anchor }, label);
  return svg("g", { class: kind, "aria-label": title }, svg("title", {}, title), shape, text);
}

function drawTrack(page) {
  const { times: { lock, loop }, from, end, span } = page;
  const band = (kind, tick) => svg("rect", { class: kind, x: 0, y: AXIS, width: page.x(tick), height: TRACK, rx: 2 });
  const first = Math.ceil((from + 1) / loop), count = loop ? Math.floor(end / loop) - first + 1 : 0;
  const loops = Array.from({ length: count > MOST_LOOPS ? 0 : count }, (_, index) => svg("path", {
    class: lock === "loop" ? "loop opening" : "loop",
    d: `M${page.x((first + index) * loop)},${AXIS} v${TRACK}`,
  }));
  return [
    svg("text", { class: "axis", x: 6, y: AXIS - 4 }, from > 0 && page.timeText(from)),
    svg("text", { class: "axis end", x: WIDTH - 6, y: AXIS - 4, "text-anchor": "end" }, page.endText),
    end < from + span && band("possible", from + span),
    band("length", end),
    lock !== 0 && band("lock", typeof lock === "number" ? Math.min(lock, end) : end),
    ...loops,
    svg("text", { class: "lock-text", x: MARGIN + 1, y: AXIS + 12 }, page.lockText),
  ].filter(Boolean);
}

export class StateBar {
  element = svg("svg", { class: "bar", role: "group", "aria-label": "The state's time" });
  #rate;
  #lanes;
  #page = null;
  #marks = [];
  #playhead = null;

  /** It keeps room for most of `states`, and never shrinks, so that the graph below stays under the pointer. */
  constructor(states, rate) {
    this.#rate = rate;
    this.#lanes = Math.min(Math.max(...states.map((it) => new Page(it, it.longest, rate).marks().lanes)), MOST_LANES_KEPT);
    this.#makeRoom(0);
  }

  /** `length` is null for a state with no end, and `age` may have a fraction. */
  show(times, length, age) {
    const page = this.#page;
    const isOnPage = page && (length !== null || (age >= page.from && age < page.end));
    if (!isOnPage || times !== page.times || length !== page.length) this.#draw(new Page(times, length, this.#rate, age));
    this.#playhead.setAttribute("transform", `translate(${this.#page.x(age).toFixed(1)})`);
    for (const { element, opens, closes } of this.#marks) element.classList.toggle("now", age >= opens && age < closes + 1);
  }

  #makeRoom(lanes) {
    this.#lanes = Math.max(this.#lanes, lanes);
    this.element.setAttribute("viewBox", `-4 0 ${WIDTH + 8} ${AXIS + TRACK + 2 + this.#lanes * LANE}`);
  }

  #draw(page) {
    const { shown, omitted, lanes } = page.marks(), height = TRACK + 2 + lanes * LANE;
    this.#page = page;
    this.#marks = shown.map((it) => ({ ...it, element: drawMark(it) }));
    this.#playhead = svg("path", { class: "playhead", d: `M0,${AXIS} l-2.5,-3 h5 z v${height}` });
    this.#makeRoom(lanes);
    this.element.replaceChildren(...drawTrack(page), ...this.#marks.map((it) => it.element), this.#playhead);
    if (omitted) this.element.append(svg("text", { class: "axis", x: 6, y: AXIS + height - 5 }, `and ${omitted} more`));
  }
}
