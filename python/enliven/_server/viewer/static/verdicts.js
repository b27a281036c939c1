// A call or a proposal with its answer, as every panel shows one.

import { html } from "./dom.js";
import { cut, pairs } from "./format.js";

const TONES = new Map([
  ...["accepted", "done", "used"].map((it) => [it, "good"]),
  ...["queued", "redirected", "interrupted", "stale"].map((it) => [it, "warn"]),
  ["not made", ""],
]);

export const tag = (word, tone = TONES.get(word) ?? "bad") => html("span", { class: `tag ${tone}` }, word);

export const because = ({ reason, message }) =>
  message && html("p", { class: "dim" }, reason && html("code", {}, reason), reason && " ", message);

/** `result` is a tool result, or null for a step of a plan that hasn't been reached. */
export function callView(skill, given, result) {
  const outcome = !result ? "not made" : !result.accepted ? "refused" : result.queued ? "queued" : "accepted";
  return html(
    "div",
    { class: "call" },
    tag(outcome),
    html("b", {}, skill),
    " ",
    html("span", { class: "dim" }, cut(pairs(given), 300)),
    result && because(result),
    result?.via && html("p", { class: "dim" }, `to ${result.finalState} by way of ${result.via.join(", ")}`),
    result?.result !== undefined && html("p", { class: "dim" }, cut(pairs(result.result), 600)),
  );
}

export const proposalView = (state, verdict) =>
  html("div", { class: "call" }, tag(verdict.outcome), html("b", {}, "propose"), ` ${state}`, because(verdict));
