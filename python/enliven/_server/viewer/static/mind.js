// What a being's mind was shown, and what a model made of it.

import { $, html, setList } from "./dom.js";
import { gameTime } from "./format.js";
import { callView, tag } from "./verdicts.js";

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

export function showMind(world, { exchanges, instructions, observation }) {
  const parts = exchanges.length
    ? [
      { title: "Exchanges with the model, newest first" },
      ...exchanges.toReversed().map((it, index) => ({ ...it, isLatest: index === 0 })),
      { instructions },
    ]
    : [{ title: "What a mind would be shown now" }, { observation }];
  setList($("#mind"), parts, (it) => {
    if ("title" in it) return html("h2", {}, it.title);
    if ("observation" in it) return html("pre", {}, it.observation);
    return "instructions" in it ? folded("Instructions", it.instructions, false) : exchangeView(world, it);
  });
}
