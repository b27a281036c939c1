// The base and each layer of a being: its state and route, the state's bar, and the state graph.

import { StateBar } from "./bar.js";
import { stateChip } from "./colours.js";
import { $, html, setList, setText } from "./dom.js";
import { counted, timer } from "./format.js";
import { arrowHead, StateGraph } from "./states.js";

/** The bridges still ahead, as the latest verdict that led to the goal gave them. */
function bridgesAhead(state, goal, timeline) {
  const answers = timeline.map((it) => it.verdict ?? it.result);
  const isFor = (it) => (it.target ?? it.finalState) === goal && !it.reason;
  const via = answers.findLast(isFor)?.via ?? [];
  return via.slice(via.indexOf(state) + 1);
}

function showRules({ nodes, arrows, omitted }) {
  const nameOf = new Map(nodes.map((it) => [it.id, it.name])), end = (id) => nameOf.get(id) ?? "the box";
  const labelled = arrows.filter((it) => it.label);
  const rest = omitted ? `, and ${counted(omitted, "arrow")} not drawn` : "";
  $("#reflexes").hidden = !labelled.length && !rest;
  setText($("#reflexes summary"), `${counted(labelled.length, "reflex or rule", "reflexes and rules")}${rest}`);
  $("#reflexes ul").replaceChildren(...labelled.map((it) =>
    html("li", {}, `${end(it.source)} → ${end(it.target)} `, html("code", { class: it.kind }, it.label))));
}

/** The panel of the base or of one layer. */
class Machine {
  element;
  #rate;
  #ticks;
  #graph;
  #bar;
  #route = html("span", { class: "route" });
  #times = html("span", { class: "times dim" });
  #now = null;
  #shownAt = null;

  constructor(title, nodes, diagram, rate, propose) {
    const ids = new Set(nodes.flatMap((it) => [it.id, it.box])), states = nodes.filter((it) => it.kind !== "any");
    this.#rate = rate;
    this.#ticks = new Map(states.map(({ name }) => [name, diagram.ticks[name]]));
    this.#graph = new StateGraph({ nodes, arrows: diagram.arrows.filter((it) => ids.has(it.source)) }, propose);
    this.#bar = new StateBar([...this.#ticks.values()], rate);
    this.element = html(
      "details",
      { class: "machine", "data-layer": nodes[0].layer, open: true },
      html("summary", {}, title && html("span", { class: "name", title }, title), this.#route, this.#times),
      this.#bar.element,
      this.#graph.element,
    );
  }

  /**
   * `entry` is the socket's latest word, if it has given any, and `reading` is what HTTP said at the tick `readAt`.
   * The socket is the quicker and knows the tick of entry, but only a reading has the goal and the length.
   * Returns the state.
   */
  show(entry, reading, readAt, timeline) {
    const ticks = (seconds) => Math.round(seconds * this.#rate);
    const { state, previous, since } = entry ?? { state: reading.state, since: readAt - ticks(reading.elapsed) };
    const times = this.#ticks.get(state), isRead = reading.state === state;
    // A reload has brought a state that the diagram doesn't have yet.
    if (!times) return state;
    const goal = isRead ? reading.goal : null;
    const length = !isRead ? times.longest : reading.remaining === null ? null : ticks(reading.elapsed + reading.remaining);
    const route = goal === null ? [state] : [state, ...bridgesAhead(state, goal, timeline), goal];
    this.#graph.light(route, previous);
    setList(this.#route, route.flatMap((it, index) => (index ? [null, it] : [it])), (it) =>
      (it === null ? html("span", { class: "dim" }, "→") : stateChip(it)));
    this.#now = { times, length, since };
    this.#shownAt = null;
    return state;
  }

  play(tick) {
    if (!this.#now || tick === this.#shownAt) return;
    this.#shownAt = tick;
    const { times, length, since } = this.#now;
    const age = Math.min(Math.max(0, tick - since), length ?? Infinity), whole = Math.floor(age);
    const left = length === null ? "" : `, ${timer((length - whole) / this.#rate)} left`;
    setText(this.#times, `${timer(whole / this.#rate)} in${left}`);
    this.#bar.show(times, length, age);
  }
}

export class Machines {
  #world;
  #propose;
  #diagram = null;
  /** By layer, with the base under null. */
  #panels = new Map();
  #latest = null;

  constructor(world, propose) {
    this.#world = world;
    this.#propose = propose;
    $("#arrow-heads").append(...["edge", "reflex", "cancel", "lit"].map(arrowHead));
  }

  show(being, view, diagram, timeline) {
    if (diagram !== this.#diagram) this.#draw(diagram);
    const readings = new Map([[null, view], ...Object.entries(view.layers)]);
    this.#latest = { being, readings, timeline, readAt: Math.floor(this.#world.tickNow()) };
    this.showStates();
  }

  showStates() {
    if (!this.#latest) return;
    const { being, readings, readAt, timeline } = this.#latest;
    const states = [...this.#panels].filter(([layer]) => readings.has(layer)).map(([layer, panel]) =>
      [layer, panel.show(being.entries.get(layer), readings.get(layer), readAt, timeline)]);
    setList($("#layers"), states.slice(1), ([layer, state]) =>
      html("li", {}, html("span", { class: "dim" }, `${layer}: `), stateChip(state)));
  }

  /** Moves the playheads. */
  play() {
    const tick = this.#world.tickNow();
    for (const panel of this.#panels.values()) panel.play(tick);
  }

  #draw(diagram) {
    const groups = Map.groupBy(diagram.nodes, (it) => it.layer), before = this.#panels;
    this.#diagram = diagram;
    this.#panels = new Map([...groups].map(([layer, nodes]) => {
      const panel = new Machine(groups.size > 1 && (layer ?? "base"), nodes, diagram, this.#world.rate, this.#propose);
      if (groups.size > 1) panel.element.open = before.get(layer)?.element.open ?? true;
      return [layer, panel];
    }));
    $("#machines").replaceChildren(...[...this.#panels.values()].map((it) => it.element));
    showRules(diagram);
  }
}
