// What stands beside the map while nobody is selected, and the search for a being.

import { colourOf } from "./colours.js";
import { $, html, setList, setText } from "./dom.js";
import { whole } from "./format.js";
import { flash } from "./notices.js";

const MOST_LISTED = 24;

export function showOverview(world, visit) {
  if ($("#overview").hidden) return;
  const beings = [...world.beings.values()].slice(0, MOST_LISTED), roster = $("#roster");
  const link = (name, ...rest) =>
    html("button", { class: "link", onclick: () => visit(world.named(name)) }, html("b", {}, name), rest);
  setList(roster, beings.map((it) => it.name), (name) =>
    html("li", {}, link(name, html("span", { class: "state" }))));
  beings.forEach(({ state }, index) => {
    const chip = $(".state", roster.children[index]);
    setText(chip, state);
    chip.style.setProperty("--colour", colourOf(state));
  });
  const rest = world.beings.size - beings.length;
  const hint = beings.length ? "Click one, here or on the map, to look inside it." : "There are no beings with names.";
  setText($("#roster-note"), rest ? `And ${whole(rest)} more: click one on the map, or find it by name.` : hint);
  setList($("#overheard"), world.lines, ({ tick, name, to, text }) => html(
    "li",
    {},
    html("time", {}, world.timeText(tick)),
    html("div", {}, link(name), html("span", { class: "dim" }, ` to ${to}`), html("p", { class: "speech" }, text)),
  ));
}

export function startFinding(world, visit) {
  const input = $("#find input");
  function matches() {
    const words = input.value.trim().toLowerCase();
    const found = [...world.beings.values()].filter((it) => it.name.toLowerCase().includes(words));
    return found.sort((a, b) => a.name.length - b.name.length).slice(0, MOST_LISTED);
  }
  input.oninput = input.onfocus = (event) => {
    if (event.inputType === "insertReplacementText") return $("#find").requestSubmit();
    setList($("#found"), matches().map((it) => it.name), (value) => html("option", { value }));
  };
  $("#find").onsubmit = (event) => {
    event.preventDefault();
    const being = world.named(input.value) ?? matches()[0];
    if (!being) return flash("find", "warn", `No being is named “${input.value}”.`);
    visit(being);
    input.value = "";
    input.blur();
  };
}
