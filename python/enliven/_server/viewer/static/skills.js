// A form for any skill, made from its JSON Schema. The server is left to judge what is typed.

import { $, html, setList, setText } from "./dom.js";
import { attempt } from "./notices.js";
import { callView } from "./verdicts.js";

const MOST_TARGETS = 60;
const POSITION = /^\(?\s*(-?[\d.]+)\s*[, ]\s*(-?[\d.]+)\s*\)?$/;

function fromJson(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Gives the control for an argument, and a function from its text to its value. */
function fieldFor(name, schema, required) {
  const kinds = schema.anyOf ?? [schema], has = (type) => kinds.some((it) => it.type === type);
  const choices = schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  if (choices) {
    const options = choices.map((it) => html("option", { value: JSON.stringify(it) }, String(it)));
    return [html("select", { name }, !required && html("option", { value: "" }, "default"), options), fromJson];
  }
  if (schema.type === "number" || schema.type === "integer") {
    const step = schema.type === "integer" ? 1 : "any";
    return [html("input", { name, required, type: "number", step, min: schema.minimum, max: schema.maximum }), Number];
  }
  const words = kinds.flatMap((it) => it.enum ?? []);
  const isPlace = kinds.some((it) => it.properties?.x && it.properties?.y);
  const isTarget = has("string") && !words.length && /^(target|from$)/.test(name);
  const hints = [isTarget && "a name", words.length && words.join(", "), isPlace && "x, y"].filter(Boolean);
  const placeholder = hints.join(", or ") || (has("string") ? "" : "text or JSON");
  const read = (text) => {
    const [, x, y] = (isPlace && POSITION.exec(text.trim())) || [];
    if (x) return { x: Number(x), y: Number(y) };
    return has("string") ? text : fromJson(text);
  };
  return [html("input", { name, required, placeholder, list: isTarget && "targets", autocomplete: "off" }), read];
}

export class SkillForm {
  #world;
  #being = null;
  #tools = [];
  #fields = [];

  constructor(world, call) {
    this.#world = world;
    $("#skill").onchange = () => this.#showFields();
    $("#arguments").addEventListener("focusin", () => this.#listTargets());
    $("#skills form").onsubmit = (event) => {
      event.preventDefault();
      const name = $("#skill").value, filled = this.#fields.filter((it) => it.control.value !== "");
      const given = Object.fromEntries(filled.map((it) => [it.name, it.read(it.control.value)]));
      attempt(async () => {
        const result = await call({ name, arguments: given });
        $("#skills output").replaceChildren(callView(name, given, result));
      });
    };
  }

  show(being, tools) {
    [this.#being, this.#tools] = [being, tools];
    setList($("#skill"), tools.map((it) => it.name), (value) => html("option", { value }, value));
    $("#skills output").replaceChildren();
    this.#showFields();
  }

  #showFields() {
    const tool = this.#tools.find((it) => it.name === $("#skill").value);
    const { properties = {}, required = [] } = tool?.parameters ?? {};
    setText($("#purpose"), tool?.description ?? "");
    this.#fields = Object.entries(properties).map(([name, schema]) => {
      const [control, read] = fieldFor(name, schema, required.includes(name));
      return { name, control, read, title: schema.description };
    });
    $("#arguments").replaceChildren(...this.#fields.map(({ name, control, title }) =>
      html("label", { title }, html("span", { class: required.includes(name) ? null : "dim" }, name), control)));
  }

  #listTargets() {
    const world = this.#world, [x, y] = world.positionOf(this.#being);
    const others = [...world.things.values(), ...world.beings.values()].filter((it) => it !== this.#being);
    const near = others.map((it) => {
      const position = world.positionOf(it);
      return { value: it.name, kind: it.kind ?? it.vessel, metres: Math.hypot(position[0] - x, position[1] - y) };
    });
    $("#targets").replaceChildren(...near.sort((a, b) => a.metres - b.metres).slice(0, MOST_TARGETS).map((it) =>
      html("option", { value: it.value }, `${it.kind}, ${it.metres.toFixed(0)} m`)));
  }
}
