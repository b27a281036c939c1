// Messages over the map. Each has a key, and a later one under that key takes its place.

import { Refusal } from "./api.js";
import { $, html, setList } from "./dom.js";

const standing = new Map(), timers = new Map();

/** `tone` is good, warn or bad, or null to take the notice down. */
export function notice(key, tone, text, detail = "") {
  if (tone) standing.set(key, { tone, text, detail });
  else standing.delete(key);
  setList($("#notices"), [...standing.values()], (it) =>
    html("div", { class: `notice ${it.tone}` }, it.text, it.detail && html("pre", {}, it.detail)));
}

export function flash(key, tone, text) {
  notice(key, tone, text);
  clearTimeout(timers.get(key));
  timers.set(key, setTimeout(() => notice(key, null), 5000));
}

/** Does what the user asked for, and shows the server's words if it refuses. */
export async function attempt(work) {
  try {
    await work();
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    flash("refusal", "bad", error.message);
  }
}

export function showHealth({ clock, faults, isLive }) {
  const behind = `The server is ${clock.behind.toFixed(2)} s behind its clock.`;
  notice("behind", isLive && clock.behind > 0 && "warn", behind);
  const trouble = "The server has stopped its clock, and refuses changes.";
  notice("trouble", isLive && clock.trouble && "bad", trouble, clock.trouble);
  const files = Object.keys(faults).map((it) => it.split(/[\\/]/).pop()).join(", ");
  const messages = Object.values(faults).flat().join("\n");
  notice("faults", files && "bad", `${files} wasn't reloaded. The last good version runs on.`, messages);
}
