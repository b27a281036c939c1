// The state graph of a vessel's base or of one layer, with a being's state and its route lit.

import { colourOf } from "./colours.js";
import { svg } from "./dom.js";
import { cut } from "./format.js";
import { layOut, MOST_LETTERS, pathBetween, WIDTH } from "./layout.js";

const TITLE = "any of these may follow any other";

export function arrowHead(kind) {
  const shape = { viewBox: "0 0 8 8", refX: 7.5, refY: 4, markerWidth: 7, markerHeight: 7 };
  return svg(
    "marker",
    { id: `head-${kind}`, orient: "auto", markerUnits: "userSpaceOnUse", ...shape },
    svg("path", { d: "M0,0.5 L8,4 L0,7.5 z" }),
  );
}

export class StateGraph {
  element;
  #propose;
  #nodes;
  #arrows;

  constructor(diagram, propose) {
    this.#propose = propose;
    const { places, height } = layOut(diagram);
    const boxes = [...places.values()].filter((it) => it.isBox).flatMap(({ x, y, width, height }) => [
      svg("rect", { class: "box", x, y, width, height, rx: 9 }),
      svg("text", { class: "title", x: x + 10, y: y + 14 }, TITLE),
    ]);
    this.#arrows = diagram.arrows.map((it) => {
      const d = pathBetween(places.get(it.source), places.get(it.target));
      return { ...it, element: svg("path", { class: `arrow ${it.kind}`, d }, svg("title", {}, it.label)) };
    });
    const nodes = diagram.nodes.map((it) => ({ ...it, element: this.#drawNode(it, places.get(it.id)) }));
    this.#nodes = new Map(nodes.filter((it) => it.kind !== "any").map((it) => [it.name, it]));
    this.element = svg(
      "svg",
      { class: "graph", role: "group", "aria-label": "State graph", viewBox: `-2 0 ${WIDTH + 4} ${height}` },
      boxes,
      [...this.#arrows, ...nodes].map((it) => it.element),
    );
  }

  #drawNode({ id, name, notes, kind, parents }, { x, y, width, height }) {
    const isState = kind !== "any";
    const stress = (isOn) => () => {
      for (const it of this.#arrows) it.element.classList.toggle("near", isOn && (it.source === id || it.target === id));
    };
    const control = isState && {
      "data-state": name,
      role: "button",
      tabindex: 0,
      "--colour": colourOf(name),
      onclick: () => this.#propose(name),
      onkeydown: ({ key }) => key === "Enter" && this.#propose(name),
    };
    return svg(
      "g",
      { class: `node ${kind}`, onpointerenter: stress(true), onpointerleave: stress(false), ...control },
      svg("title", {}, [[...parents, name].join(" › "), kind === "state" || !isState ? "" : kind, notes].filter(Boolean).join("\n")),
      svg("rect", { x, y, width, height, rx: kind === "initial" ? height / 2 : 5 }),
      isState && svg("circle", { cx: x + 11, cy: y + height / 2, r: 3 }),
      svg("text", { x: x + (isState ? 19 : 17), y: y + height / 2 + 4 }, cut(name, MOST_LETTERS)),
    );
  }

  /** `route` is the state, and then any bridges and the goal. */
  light(route, previous) {
    const [state, ...via] = route, goal = via.pop();
    for (const [name, { element }] of this.#nodes) {
      element.classList.toggle("current", name === state);
      element.classList.toggle("previous", name === previous && name !== state);
      element.classList.toggle("via", via.includes(name));
      element.classList.toggle("goal", name === goal);
    }
    const stops = route.map((it) => this.#nodes.get(it)), covers = (end, node) => end === node?.id || end === node?.box;
    for (const { source, target, kind, element } of this.#arrows) {
      const isStep = (stop, index) => index && covers(source, stops[index - 1]) && covers(target, stop);
      element.classList.toggle("lit", (kind === "edge" || kind === "cancel") && stops.some(isStep));
    }
  }
}
