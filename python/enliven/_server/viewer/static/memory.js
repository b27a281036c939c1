// A being's latest memories as a graph, and as a list to read.

import { $, html, setList, svg } from "./dom.js";
import { cut } from "./format.js";
import { spread } from "./springs.js";

const WIDTH = 420, HEIGHT = 260;

function caption({ kind, speaker, about, heard_from, ended, importance }) {
  return [
    speaker ? `${speaker} said` : kind,
    about !== null && about !== speaker && `about ${about}`,
    heard_from.length && `heard from ${heard_from.join(", ")}`,
    ended && "no longer holds",
    `importance ${importance}`,
  ].filter(Boolean).join(" · ");
}

export class MemoryGraph {
  #picture = $("#memory svg");
  #list = $("#memory ol");
  #choice = $("#memory select");
  #points = new Map();
  #edges = [];
  #shown = "";

  constructor(refresh) {
    this.#choice.onchange = refresh;
  }

  get query() {
    return this.#choice.value && `?about=${encodeURIComponent(this.#choice.value)}`;
  }

  reset() {
    this.#choice.value = "";
    this.#points = new Map();
    this.#shown = "";
  }

  show({ subjects, memories, entities, edges }) {
    const names = new Set(["", ...subjects.toSorted(), this.#choice.value]);
    setList(this.#choice, [...names], (value) => html("option", { value }, cut(value, 40) || "anyone"));
    this.#choice.selectedIndex = Math.max(0, this.#choice.selectedIndex);
    const text = JSON.stringify([memories, entities, edges]);
    if (text === this.#shown) return;
    [this.#shown, this.#edges] = [text, edges];
    this.#points = spread([...entities, ...memories].map((it) => it.id), edges, this.#points, WIDTH, HEIGHT);
    const at = (id) => this.#points.get(id).at;
    this.#picture.classList.toggle("empty", !memories.length);
    this.#picture.replaceChildren(
      ...edges.map(({ source, target, kind }) =>
        svg("path", { class: `link ${kind}`, d: `M${at(source)} L${at(target)}` }, svg("title", {}, kind))),
      ...memories.map(({ id, kind, importance, text }) => svg(
        "circle",
        { class: kind, cx: at(id)[0], cy: at(id)[1], r: 3.5 + 5 * importance, ...this.#pointing(id) },
        svg("title", {}, text),
      )),
      ...entities.map(({ id, name }) => svg(
        "g",
        { class: "entity", transform: `translate(${at(id)})`, ...this.#pointing(id) },
        svg("rect", { x: -4, y: -4, width: 8, height: 8, rx: 2 }),
        svg("text", { y: -9 }, cut(name, 18)),
      )),
    );
    setList(this.#list, memories, (it) => html(
      "li",
      { class: it.kind, ...this.#pointing(it.id) },
      html("p", {}, it.text),
      html("p", { class: "dim" }, caption(it)),
    ));
  }

  #pointing(id) {
    return {
      "data-id": id,
      onpointerenter: () => this.#stress(id),
      onpointerleave: () => this.#stress(null),
      onclick: () => $(".near", this.#list)?.scrollIntoView({ block: "nearest" }),
    };
  }

  /** A memory lights with its entities, and an entity with its memories. */
  #stress(id) {
    const own = this.#edges.filter((it) => it.kind !== "follows" && (it.source === id || it.target === id));
    const near = new Set([id, ...own.flatMap((it) => [it.source, it.target])]);
    for (const it of $("#memory").querySelectorAll("[data-id]")) it.classList.toggle("near", near.has(it.dataset.id));
    this.#picture.classList.toggle("stressed", id !== null);
  }
}
