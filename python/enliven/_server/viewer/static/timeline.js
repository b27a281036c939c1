// The server's record of calls and proposals, merged with the events that the page has seen.

import { stateChip } from "./colours.js";
import { $, html, setList } from "./dom.js";
import { cut, pairs, plain } from "./format.js";
import { because, callView, proposalView, tag } from "./verdicts.js";

const dim = (text) => html("span", { class: "dim" }, text);
const speech = (head, text) => html("div", {}, dim(head), html("p", { class: "speech" }, text));

const layerOf = ({ layer }) => layer && dim(`${layer}: `);
const effect = (word, tone) => (it) => html("div", {}, tag(word, tone), it.effect, it.cause && dim(` · ${it.cause}`));
const harm = ({ need, amount, left }) => need && dim(` · ${plain(amount)} ${need}, ${plain(left)} left`);

const VIEWS = {
  call: (it) => callView(it.skill, it.arguments, it.result),
  proposal: (it) => proposalView(it.state, it.verdict),
  entered: (it) =>
    html("div", {}, layerOf(it), stateChip(it.state), dim(`${it.previous ? ` from ${it.previous}` : ""} · ${it.cause}`)),
  dropped: (it) => html("div", {}, tag("dropped"), layerOf(it), `the goal ${it.state}`, dim(` · ${it.cause}`)),
  effect_started: effect("effect started", "effect"),
  effect_renewed: effect("effect renewed", "effect"),
  effect_ended: effect("effect ended", ""),
  need: (it) => html("div", {}, tag("urgent"), it.need ?? it.cue),
  said: (it) => speech(`said to ${it.to}`, it.text),
  refused: (it) => html("div", {}, tag("refused"), dim(it.skill), because(it.result ?? {})),
  heard: (it) => speech(`${it.name} said`, it.text),
  hit: (it) => html("div", {}, tag("hit", "warn"), it.to, harm(it)),
  struck: (it) => html("div", {}, tag("struck", "bad"), `by ${it.name}`, harm(it)),
  skill_ended: (it) => html(
    "div",
    {},
    tag(it.cause),
    dim(it.skill),
    it.cause === "done" ? dim(` ${cut(pairs(it.result), 300)}`) : because(it.result ?? {}),
  ),
};

/** Within one batch of events, what prompts a call comes before it and what it causes after. */
function rank({ kind, cause, skill }) {
  if (kind === "call" || kind === "proposal") return 1;
  if (kind === "skill_ended") return cause === "interrupted" || skill === "communicate" ? 2 : 0;
  return kind === "said" || kind === "dropped" || cause === "proposal" || cause === "forced" ? 2 : 0;
}

/** Whether it is something that an entry sets off, and so stays behind the event before it. */
const isSequel = ({ kind, cause, layer }) =>
  ["need", "effect_started", "effect_renewed"].includes(kind) || (layer && cause === "interrupted");

function ranked(events) {
  let last = null;
  return events.map((it) => {
    const follows = isSequel(it) && last?.batch === it.cursor && last.it.tick === it.tick;
    return (last = { it, batch: it.cursor, rank: follows ? last.rank : rank(it) });
  });
}

export function showTimeline(world, events, entries) {
  // An event has the cursor at the end of its batch, and an entry the one before its own events.
  const batchOf = ({ cursor, tick }) =>
    events.find((it) => it.cursor > cursor && it.tick === tick)?.cursor ?? Infinity;
  const all = [
    ...entries.map((it) => ({ it, batch: batchOf(it), rank: rank(it) })),
    ...ranked(events.filter((it) => Object.hasOwn(VIEWS, it.kind))),
  ];
  all.sort((a, b) => a.it.tick - b.it.tick || a.batch - b.batch || a.rank - b.rank);
  setList($("#timeline"), all.map(({ it }) => it).reverse(), (it) => html(
    "li",
    { "data-kind": it.kind },
    html("time", { title: `tick ${it.tick}` }, world.timeText(it.tick)),
    VIEWS[it.kind](it),
  ));
}
