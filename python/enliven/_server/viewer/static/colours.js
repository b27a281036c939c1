// A state has the same colour everywhere, and in every run.

import { html } from "./dom.js";

const USUAL = new Map(Object.entries({
  idle: "#a9b7c4", stand: "#d5dde4", walk: "#6fd3b0", run: "#c3e86b", jump: "#5fe0e6",
  land: "#4aa9b3", sit: "#b79cf2", sleep: "#6f7ff0", talk: "#f7d774", eat: "#f7a35c",
  drink: "#5cb8f7", harvest: "#79b85a", use: "#d9a87e", attack: "#f7605c", hit: "#ff8f8a",
  dead: "#66707a", happy: "#f79ad0", laugh: "#f07ab8", angry: "#e0704a", sad: "#7fa0c9",
  lie: "#c9b08a", wave: "#f2e39a", nod: "#d6c98a", bow: "#bfae6e", defend: "#e6c3b0",
}));

export function colourOf(state) {
  if (USUAL.has(state)) return USUAL.get(state);
  let hash = 7;
  for (const letter of state) hash = Math.imul(hash ^ letter.codePointAt(0), 0x01000193) >>> 0;
  return `hsl(${hash % 360} 62% ${62 + ((hash >>> 12) % 3) * 6}%)`;
}

const FACTIONS = ["#4d9dff", "#ffd23f", "#ff5c57", "#c77dff", "#3ddc97", "#ff9f45", "#ff7ac6", "#5fe0e6"];

/** By its place among the scene's factions. */
export const factionColour = (place) => FACTIONS[place] ?? `hsl(${(place * 137.5) % 360} 80% 62%)`;

export const stateChip = (state) =>
  html("span", { class: "state", "--colour": colourOf(state) }, state);
