// What a being's mind was shown, and what a model or a table of options made of it.

import { $, html, setList } from "./dom.js";
import { gameTime, rounded } from "./format.js";
import { callView, tag } from "./verdicts.js";

const MOST_OPTIONS = 8;

const folded = (title, text, open) => html("details", { open }, html("summary", {}, title), html("pre", {}, text));

function exchangeView(world, it) {
  const waited = ((it.landed - it.asked) / world.rate).toFixed(1);
  const when = `asked at ${gameTime(it.asked / world.rate)}, answered ${waited} s later`;
  return html(
    "article",
    {},
    html("p", {}, tag(it.outcome), html("span", { class: "dim" }, when, it.player && ` · about ${it.player}`)),
    it.error && html("p", { class: "error" }, it.error),
    it.text && html("p", { class: "thought" }, it.text),
    it.calls.map((call) => callView(call.name, call.arguments, call.result)),
    folded("Prompt", it.prompt, it.isLatest),
  );
}

const percent = (chance) => (chance > 0 && chance < 0.005 ? "<1%" : `${Math.round(100 * chance)}%`);

function optionRow({ skill, target, score, chance, chosen }, isMade) {
  return html(
    "tr",
    { class: isMade && chosen && "chosen", "--share": `${100 * chance}%` },
    html("td", {}, html("b", {}, skill ?? "carry on"), " ", target, " ", isMade && chosen && tag("chosen", "good")),
    html("td", {}, rounded(score)),
    html("td", {}, percent(chance)),
  );
}

function optionsView({ id, options }) {
  if (!options.length) return html("p", { id, class: "dim" }, "No option applies.");
  const isMade = id === "decision";
  const isListed = (it, place) => place < MOST_OPTIONS || (isMade && it.chosen);
  const rest = options.filter((it, place) => !isListed(it, place));
  const restChance = rest.reduce((sum, it) => sum + it.chance, 0);
  return html(
    "table",
    { id, class: "options" },
    html("thead", {}, html("tr", {}, ["Option", "Score", "Chance"].map((it) => html("th", {}, it)))),
    html("tbody", {}, options.filter(isListed).map((it) => optionRow(it, isMade))),
    rest.length > 0 &&
      html("tfoot", { class: "dim" }, html("tr", {}, [`and ${rest.length} more`, "", percent(restChance)].map((it) => html("td", {}, it)))),
  );
}

function machinesView(machines) {
  const row = ({ player, quest, state, variables }) => [
    player,
    quest === null ? state : `${quest}: ${state}`,
    Object.entries(variables).map(([name, value]) => `${name} = ${value}`).join(", "),
  ];
  return html(
    "table",
    { id: "standings", class: "standings" },
    html("thead", {}, html("tr", {}, ["Player", "State", "Variables"].map((it) => html("th", {}, it)))),
    html("tbody", {}, machines.map((it) => html("tr", {}, row(it).map((text) => html("td", {}, text))))),
  );
}

function tableParts(world, decision, options) {
  const last = decision
    ? [{ title: `Its last decision, at ${gameTime(decision.tick / world.rate)}` }, { id: "decision", options: decision.options }]
    : [{ title: "Its last decision" }, { note: "It has made none since you first looked." }];
  return [...last, { title: "What it would choose among now" }, { id: "options", options }];
}

export function showMind(world, { machines, exchanges, instructions, observation, decision, options }) {
  const parts = exchanges.length
    ? [
      { title: "Exchanges with the model, newest first" },
      ...exchanges.toReversed().map((it, index) => ({ ...it, isLatest: index === 0 })),
      { instructions },
    ]
    : [{ title: "What a mind would be shown now" }, { observation }];
  const standings = machines.length ? [{ title: "Its machines and quests" }, { machines }] : [];
  setList($("#mind"), [...standings, ...(options ? tableParts(world, decision, options) : []), ...parts], (it) => {
    if ("machines" in it) return machinesView(it.machines);
    if ("options" in it) return optionsView(it);
    if ("note" in it) return html("p", { class: "dim" }, it.note);
    if ("title" in it) return html("h2", {}, it.title);
    if ("observation" in it) return html("pre", {}, it.observation);
    return "instructions" in it ? folded("Instructions", it.instructions, false) : exchangeView(world, it);
  });
}
