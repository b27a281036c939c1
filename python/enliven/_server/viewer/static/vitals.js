// A being's needs as sliders with charts of their past, and its flags as boxes to tick.

import { $, html, setList, setText, svg } from "./dom.js";
import { decimal } from "./format.js";

const SECONDS_CHARTED = 60, LEAST_SECONDS_BETWEEN_SAMPLES = 0.25;
const MOST_DIGITS = 4;

/** How far along its range a level is, from 0 to 100. */
const share = ({ min, max }, level) => (100 * (Math.min(Math.max(level, min), max) - min)) / (max - min || 1);

/** Enough decimal places to tell a hundred levels apart. */
const digitsFor = ({ min, max }) => Math.min(Math.max(0, Math.ceil(Math.log10(100 / (max - min)))), MOST_DIGITS);

function rangeText({ min, max }) {
  const short = (it) => (it && it % 1e6 === 0 ? `${decimal(it / 1e6, 0)}M` : decimal(it, MOST_DIGITS));
  if (min === 0) return max === 100 ? "" : `/ ${short(max)}`;
  return `in ${short(min)}..${short(max)}`;
}

function needRow(need, change) {
  const { name, min, max, above, below } = need, digits = digitsFor(need);
  // A `step` would count from `min`, and might never come to `max`.
  const chosen = ({ valueAsNumber: it }) => (it === min || it === max ? it : Number(it.toFixed(digits)));
  const slider = html("input", {
    type: "range",
    min,
    max,
    step: "any",
    "aria-label": name,
    oninput: () => setLevel(slider.closest(".need"), need, chosen(slider)),
    onchange: () => change({ needs: { [name]: chosen(slider) } }),
  });
  const urgent = [{ level: below, end: min, word: "under" }, { level: above, end: max, word: "over" }]
    .filter((it) => it.level !== null);
  const title = urgent.map((it) => `Urgent at ${decimal(it.level, MOST_DIGITS)} and ${it.word}`).join("\n");
  const marks = urgent.map((it) => html("i", { class: "mark", "--at": `${share(need, it.level)}%` }));
  const bands = urgent.map(({ level, end }) => {
    const [a, b] = [share(need, level), share(need, end)];
    return svg("rect", { x: 0, y: 100 - Math.max(a, b), width: 100, height: Math.abs(a - b) });
  });
  const width = Math.max(decimal(min, 0).length, decimal(max, 0).length) + (digits && digits + 1);
  const chart = { viewBox: "0 -8 100 116", preserveAspectRatio: "none", role: "img", "aria-label": `History of ${name}` };
  return html(
    "div",
    { class: "need", "--width": `${width}ch` },
    html("span", { title: name }, name),
    html("div", { class: "gauge", title }, slider, marks),
    html("b"),
    html("span", { class: "range dim", title: rangeText(need) }, rangeText(need)),
    svg("svg", chart, bands, svg("polyline")),
  );
}

function flagRow(name, change) {
  const onchange = ({ target }) => change({ flags: { [name]: target.checked } });
  return html("label", { class: "flag" }, html("input", { type: "checkbox", onchange }), name);
}

/** The bar grows from zero, or from the end that is nearest to it. */
function setLevel(row, need, level) {
  const ends = [share(need, need.max > 0 ? 0 : need.min), share(need, level)];
  $("input", row).value = level;
  row.style.setProperty("--from", `${Math.min(...ends)}%`);
  row.style.setProperty("--to", `${Math.max(...ends)}%`);
  setText($("b", row), decimal(level, digitsFor(need)));
  $("b", row).title = decimal(level, MOST_DIGITS);
}

export class Vitals {
  #change;
  #being = null;
  /** What the page has seen of the being's needs, oldest first. */
  #samples = [];

  constructor(change) {
    this.#change = change;
  }

  /** `now` is the game's time in seconds. */
  show(being, { needs, flags }, diagram, now) {
    const levels = new Map(Object.entries(needs)), urgencies = new Map(Object.entries(diagram.needs));
    this.#record(being, levels, now);
    // Just after a reload, the diagram may be of another version of the vessel.
    const rows = Object.entries(diagram.ranges)
      .filter(([name]) => levels.has(name))
      .map(([name, range]) => ({ name, ...range, above: null, below: null, ...urgencies.get(name) }));
    setList($("#needs"), rows, (it) => needRow(it, this.#change));
    rows.forEach((need, index) => {
      const row = $("#needs").children[index], level = levels.get(need.name);
      $("polyline", row).setAttribute("points", this.#points(need, now));
      if (row.matches(":active")) return;
      setLevel(row, need, level);
      row.classList.toggle("urgent", level >= (need.above ?? Infinity) || level <= (need.below ?? -Infinity));
    });
    setList($("#flags"), Object.keys(flags), (it) => flagRow(it, this.#change));
    Object.values(flags).forEach((isSet, index) => {
      const row = $("#flags").children[index];
      if (!row.matches(":active")) $("input", row).checked = isSet;
    });
  }

  #record(being, levels, at) {
    const past = being === this.#being ? this.#samples : [];
    const kept = past.filter((it, index) => it.at < at && (past[index + 1]?.at ?? at) > at - SECONDS_CHARTED);
    if (at - kept.at(-2)?.at < LEAST_SECONDS_BETWEEN_SAMPLES) kept.pop();
    this.#being = being;
    this.#samples = [...kept, { at, levels }];
  }

  #points(need, now) {
    const points = this.#samples.filter((it) => it.levels.has(need.name)).map(({ at, levels }) => {
      const x = 98 - (98 * (now - at)) / SECONDS_CHARTED, y = 100 - share(need, levels.get(need.name));
      return `${x.toFixed(1)},${y.toFixed(1)}`;
    });
    // A line of one point isn't drawn.
    return [points[0], ...points].join(" ");
  }
}
