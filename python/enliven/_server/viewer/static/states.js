// A vessel's state graph, with a being's state and its route lit.

import { colourOf, stateChip } from "./colours.js";
import { $, html, setList, setText, svg } from "./dom.js";
import { counted, cut } from "./format.js";
import { layOut, MOST_LETTERS, pathBetween, WIDTH } from "./layout.js";

const TITLE = "any of these may follow any other";

function arrowHead(kind) {
  const shape = { viewBox: "0 0 8 8", refX: 7.5, refY: 4, markerWidth: 7, markerHeight: 7 };
  return svg(
    "marker",
    { id: `head-${kind}`, orient: "auto", markerUnits: "userSpaceOnUse", ...shape },
    svg("path", { d: "M0,0.5 L8,4 L0,7.5 z" }),
  );
}

/** The bridges still ahead, as the latest verdict that led to the goal gave them. */
function bridgesAhead(state, goal, entries) {
  const answers = entries.map((it) => it.verdict ?? it.result);
  const isFor = (it) => (it.target ?? it.finalState) === goal && !it.reason;
  const via = answers.findLast(isFor)?.via ?? [];
  return via.slice(via.indexOf(state) + 1);
}

export class StateGraph {
  #propose;
  #diagram = null;
  #nodes = new Map();
  #arrows = [];

  constructor(propose) {
    this.#propose = propose;
  }

  draw(diagram) {
    if (diagram === this.#diagram) return;
    this.#diagram = diagram;
    const { places, height } = layOut(diagram), nameOf = new Map(diagram.nodes.map((it) => [it.id, it.name]));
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
    $("#states").setAttribute("viewBox", `-2 0 ${WIDTH + 4} ${height}`);
    $("#states").replaceChildren(
      ...["edge", "reflex", "lit"].map(arrowHead),
      ...boxes,
      ...[...this.#arrows, ...nodes].map((it) => it.element),
    );

    const labelled = diagram.arrows.filter((it) => it.label), end = (id) => nameOf.get(id) ?? "the box";
    const omitted = diagram.omitted ? `, and ${counted(diagram.omitted, "arrow")} not drawn` : "";
    $("#reflexes").hidden = !labelled.length && !omitted;
    setText($("#reflexes summary"), `${counted(labelled.length, "reflex or rule", "reflexes and rules")}${omitted}`);
    $("#reflexes ul").replaceChildren(...labelled.map((it) =>
      html("li", {}, `${end(it.source)} → ${end(it.target)} `, html("code", { class: it.kind }, it.label))));
  }

  #drawNode({ id, name, notes, kind }, { x, y, width, height }) {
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
      svg("title", {}, [name, kind === "state" || !isState ? "" : kind, notes].filter(Boolean).join("\n")),
      svg("rect", { x, y, width, height, rx: kind === "initial" ? height / 2 : 5 }),
      isState && svg("circle", { cx: x + 11, cy: y + height / 2, r: 3 }),
      svg("text", { x: x + (isState ? 19 : 17), y: y + height / 2 + 4 }, cut(name, MOST_LETTERS)),
    );
  }

  enter(state, previous) {
    for (const [name, { element }] of this.#nodes) {
      element.classList.toggle("current", name === state);
      element.classList.toggle("previous", name === previous && name !== state);
    }
  }

  head({ state, goal, elapsed, remaining }, entries) {
    const via = goal === null ? [] : bridgesAhead(state, goal, entries);
    const route = goal === null ? [state] : [state, ...via, goal];
    for (const [name, { element }] of this.#nodes) {
      element.classList.toggle("via", via.includes(name));
      element.classList.toggle("goal", name === goal);
    }
    const stops = route.map((it) => this.#nodes.get(it)), covers = (end, node) => end === node?.id || end === node?.box;
    for (const { source, target, kind, element } of this.#arrows) {
      const isStep = (stop, index) => index && covers(source, stops[index - 1]) && covers(target, stop);
      element.classList.toggle("lit", kind === "edge" && stops.some(isStep));
    }
    const times = `· ${elapsed.toFixed(1)} s into ${state}${remaining === null ? "" : `, ${remaining.toFixed(1)} s left`}`;
    const parts = route.flatMap((it, index) => [{ state: it }, { text: index + 1 < route.length ? "→" : times }]);
    setList($("#route"), parts, (it) => (it.text ? html("span", { class: "dim" }, it.text) : stateChip(it.state)));
  }
}
