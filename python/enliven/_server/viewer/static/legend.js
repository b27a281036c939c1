// How many beings are in each state and faction. Pointing at a state picks them out on the map.

import { colourOf, stateChip } from "./colours.js";
import { $, html, setList, setText } from "./dom.js";
import { counted, whole } from "./format.js";

function showFactions(world) {
  const counts = new Map([...world.factions.keys()].map((it) => [it, 0]));
  for (const { faction } of world.beings.values()) if (counts.has(faction)) counts.set(faction, counts.get(faction) + 1);
  $("#factions").hidden = !counts.size;
  const rows = [...world.factions].map(([name, it]) => ({ name, ...it, count: counts.get(name) }));
  setList($("#factions"), rows, ({ name, colour, hostile, count }) => html(
    "li",
    { "--colour": colour, title: hostile.length ? `Hostile to ${hostile.join(", ")}` : "Hostile to nobody" },
    html("span", { class: "state" }, name),
    html("b", {}, whole(count)),
  ));
}

/** `stats` may be null. Its census is only needed for a crowd, which the socket leaves out. */
export function showLegend(world, map, stats) {
  showFactions(world);
  $("#doors").hidden = !world.tiles;
  const crowd = stats?.crowd ?? 0, counts = new Map(crowd ? Object.entries(stats.census) : []);
  if (!crowd) for (const { state } of world.beings.values()) counts.set(state, (counts.get(state) ?? 0) + 1);
  const states = [...counts.keys()].sort(), list = $("#states"), most = Math.max(...counts.values());
  const stress = (state) => {
    map.stressed = state;
    map.redraw();
  };
  if (!counts.has(map.stressed) && map.stressed !== null) stress(null);
  setList(list, states, (state) => html(
    "li",
    { "--colour": colourOf(state), onpointerenter: () => stress(state), onpointerleave: () => stress(null) },
    stateChip(state),
    html("b"),
  ));
  states.forEach((state, index) => {
    setText($("b", list.children[index]), whole(counts.get(state)));
    list.children[index].style.setProperty("--share", `${(100 * counts.get(state)) / most}%`);
  });
  $("#legend").hidden = !states.length;
  $("#legend p").hidden = !crowd;
  setText($("#legend p"), `Not on the map: ${counted(crowd, "being")} with no position`);
}
