// A being's status effects, with their stacks and the time that they have left.

import { $, html, setList, setText } from "./dom.js";
import { timer } from "./format.js";

export class Effects {
  #world;
  #active = [];
  #readAt = 0;
  #shownAt = null;

  constructor(world) {
    this.#world = world;
  }

  show({ effects }, diagram) {
    const declared = new Map(Object.entries(diagram.effects));
    this.#active = Object.entries(effects).map(([name, it]) => ({ name, ...it, declared: declared.get(name) }));
    this.#readAt = Math.floor(this.#world.tickNow());
    this.#shownAt = null;
    // Its line is kept while it is empty, so that the graph doesn't move under the pointer.
    $("#effects").hidden = !declared.size;
    setList($("#effects"), this.#active.map(({ remaining, ...it }) => it), ({ name, stacks, declared }) => html(
      "li",
      { class: "effect", title: declared?.notes },
      html("b", {}, name),
      declared?.stacks > 1 && html("span", {}, `×${stacks}`),
      html("span", { class: "left" }),
    ));
    this.play();
  }

  /** Counts down between readings. */
  play() {
    const tick = Math.floor(this.#world.tickNow());
    if (tick === this.#shownAt) return;
    this.#shownAt = tick;
    this.#active.forEach(({ remaining, declared }, index) => {
      const chip = $("#effects").children[index];
      const left = remaining === null ? null : Math.max(0, remaining - (tick - this.#readAt) / this.#world.rate);
      const whole = Math.max(remaining, declared?.duration ?? 0);
      setText($(".left", chip), left === null ? "until removed" : timer(left));
      chip.style.setProperty("--share", `${left === null ? 100 : (100 * left) / whole}%`);
    });
  }
}
