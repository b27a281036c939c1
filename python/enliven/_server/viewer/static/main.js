// Joins the parts of the page.

import { get, poll, takeTokenFromAddress } from "./api.js";
import { showCharts } from "./charts.js";
import { factionColour } from "./colours.js";
import { stayConnected } from "./connection.js";
import { $, setText } from "./dom.js";
import { Editor } from "./editing.js";
import { Inspector } from "./inspector.js";
import { showLegend } from "./legend.js";
import { MapView } from "./map.js";
import { flash, showHealth } from "./notices.js";
import { showOverview, startFinding } from "./overview.js";
import { startTransport } from "./transport.js";
import { World } from "./world.js";

export const world = new World();
const editor = new Editor(world);
export const map = new MapView(world, select, editor);
const inspector = new Inspector(world);
let stats = null, fittedGame = null;

function select(being) {
  map.selected = being;
  map.follow(map.isFollowing && being !== null);
  $("#overview").hidden = being !== null;
  inspector.show(being);
  showOverview(world, visit);
}

function visit(being) {
  if (!being) return;
  select(being);
  map.reveal(being);
}

const refreshStatus = poll(1000, async () => {
  if (!world.isLive) return;
  world.takeStatus(await get("/status"));
  stats = await get("/stats");
  showCharts(world, stats);
  const { factions } = await get("/factions");
  const entries = Object.entries(factions).map(([name, it], place) => [name, { ...it, colour: factionColour(place) }]);
  if (JSON.stringify([stats.sight, entries]) !== JSON.stringify([world.sight, [...world.factions]])) map.redraw();
  Object.assign(world, { sight: stats.sight, factions: new Map(entries) });
});

const refreshLists = poll(250, () => {
  showLegend(world, map, stats);
  showOverview(world, visit);
});

world.on("setting", () => (map.camera.north = world.tiles ? -1 : 1));

world.on("ready", () => {
  if (fittedGame !== world.game) map.fit();
  fittedGame = world.game;
  refreshStatus();
  refreshLists();
});

world.on("clock", () => {
  document.title = `${world.name} · enliven`;
  setText($("#scene"), world.name);
  document.body.classList.toggle("live", world.isLive);
  document.body.classList.toggle("may-write", world.mayWrite);
  $("#read-only").hidden = !world.isLive || world.mayWrite;
  $("#read-only").title = world.isAttached ? "The game's own loop runs this scene." : "";
  $("#transport").hidden = $("#talk").hidden = world.isAttached;
  for (const it of document.querySelectorAll(".writes")) it.disabled = !world.mayWrite;
  showHealth(world);
});

world.on("vessel", (name) => {
  flash("vessel", "good", `The vessel “${name}” has been loaded.`);
  refreshStatus();
});

world.on("gone", (being) => {
  if (being !== map.selected) return;
  flash("gone", "warn", `${being.name} has left the scene.`);
  select(null);
});

const KEYS = new Map([[" ", "#pause"], [".", "#step"], ["f", "#fit"], ["+", "#zoom-in"], ["-", "#zoom-out"]]);

addEventListener("keydown", (event) => {
  if (event.key === "Escape" && event.target === $("#brush")) map.cancel();
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, dialog")) return;
  if (event.key === " " && event.target.closest("button, summary, [role=button]")) return;
  if (event.key === "Escape") map.cancel() || select(null);
  else if (event.key === "/") $("#find input").focus();
  else if (KEYS.has(event.key)) $(KEYS.get(event.key)).click();
  else return;
  event.preventDefault();
});

addEventListener("hashchange", () => takeTokenFromAddress() && location.reload());
$("#close").onclick = () => select(null);

takeTokenFromAddress();
startTransport(world);
startFinding(world, visit);
stayConnected(world);
