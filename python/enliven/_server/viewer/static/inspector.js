// The panel for the selected being: it fetches what the open tab needs, and hands it on.

import { beingPath, get, poll, request } from "./api.js";
import { colourOf } from "./colours.js";
import { $, setText } from "./dom.js";
import { Effects } from "./effects.js";
import { decimal } from "./format.js";
import { Machines } from "./machines.js";
import { MemoryGraph } from "./memory.js";
import { showMind } from "./mind.js";
import { attempt, flash } from "./notices.js";
import { SkillForm } from "./skills.js";
import { startTalking } from "./talk.js";
import { stackName } from "./things.js";
import { showTimeline } from "./timeline.js";
import { Vitals } from "./vitals.js";

const PRIVATE_TABS = ["mind", "memory"];
const BODY_PANELS = "#body, #vitals, #effects, #about, #layers";
const LEAST_MILLISECONDS_BETWEEN_FETCHES = 150;

function described(world, { vessel, player, menace, faction, mind, skill, partner, inventory, speed }) {
  const stack = (name) => (world.things.has(name) ? stackName(world.things.get(name)) : name);
  const minds = [mind?.machine && "MemoirFSM", mind?.kind].filter(Boolean).join(" + ");
  return [
    vessel,
    player && "player",
    menace && "menace",
    faction && `of ${faction}`,
    minds ? `${minds} mind` : !player && "no mind",
    speed && `${decimal(speed, 2)} m/s`,
    skill && `doing ${skill}`,
    partner && `talking with ${partner}`,
    inventory.length && `carrying ${inventory.map(stack).join(", ")}`,
  ].filter(Boolean).join(" · ");
}

export class Inspector {
  being = null;
  #world;
  #tab = "body";
  #diagrams = new Map();
  #hasSkills = false;
  #fetchedAt = 0;
  #machines;
  #effects;
  #vitals = new Vitals((change) => attempt(() => this.#send("PATCH", "", change)));
  #memory = new MemoryGraph(() => this.#refreshTab());
  #skills;
  #refreshBody = poll(400, () => this.#fetchBody());
  #refreshTab = poll(1000, () => this.#fetchTab());

  constructor(world) {
    this.#world = world;
    this.#machines = new Machines(world, (state) => this.#propose(state));
    this.#effects = new Effects(world);
    this.#skills = new SkillForm(world, (call) => this.#send("POST", "/calls", call));
    startTalking(world, () => this.being);
    for (const tab of document.querySelectorAll("[role=tab]")) {
      tab.onclick = () => this.#open(tab.getAttribute("aria-controls"));
    }
    this.#open("body");
    world.on("ready", () => {
      for (const name of PRIVATE_TABS) $(`[aria-controls=${name}]`).hidden = world.isReadOnly;
      if (world.isReadOnly && PRIVATE_TABS.includes(this.#tab)) this.#open("body");
    });
    world.on("changed", (being) => {
      if (being !== this.being) return;
      this.#showState();
      if (performance.now() - this.#fetchedAt > LEAST_MILLISECONDS_BETWEEN_FETCHES) this.#refreshBody();
    });
    for (const type of ["vessel", "ready"]) {
      world.on(type, () => {
        this.#diagrams = new Map();
        this.#hasSkills = false;
        this.#refreshBody();
        this.#refreshTab();
      });
    }
    requestAnimationFrame(this.#frame);
  }

  #frame = () => {
    requestAnimationFrame(this.#frame);
    if (!this.being) return;
    this.#effects.play();
    if (this.#tab === "body") this.#machines.play();
  };

  show(being) {
    if (being === this.being) return;
    this.being = being;
    $("#inspector").hidden = !being;
    if (!being) return;
    // Until its own data comes, the panels hold another being's.
    for (const it of document.querySelectorAll(`[role=tabpanel], ${BODY_PANELS}`)) it.classList.add("stale");
    setText($("#name"), being.name);
    $("#talk input").placeholder = `Say something to ${being.name}`;
    this.#hasSkills = false;
    this.#memory.reset();
    this.#showState();
    this.#refreshBody();
    this.#refreshTab();
  }

  #open(name) {
    this.#tab = name;
    for (const tab of document.querySelectorAll("[role=tab]")) {
      const panel = tab.getAttribute("aria-controls");
      tab.setAttribute("aria-selected", panel === name);
      $(`#${panel}`).hidden = panel !== name;
    }
    this.#refreshTab();
  }

  #showState() {
    const { state } = this.being;
    setText($("#state"), state);
    $("#state").style.setProperty("--colour", colourOf(state));
    this.#machines.showStates();
  }

  async #send(method, rest, body) {
    const answer = await request(method, beingPath(this.being.name, rest), body);
    this.#refreshBody();
    return answer;
  }

  #propose(state) {
    if (!this.#world.mayWrite) return;
    attempt(async () => {
      const { outcome, message } = await this.#send("POST", "/proposals", { state });
      flash("verdict", outcome === "rejected" ? "warn" : "good", `${outcome}: ${message}`);
    });
  }

  async #fetchBody() {
    const { being } = this, diagrams = this.#diagrams;
    if (!being || !this.#world.isLive) return;
    this.#fetchedAt = performance.now();
    const [view, { entries }, diagram] = await Promise.all([
      get(beingPath(being.name)),
      this.#world.isReadOnly ? { entries: [] } : get(beingPath(being.name, "/timeline")),
      diagrams.get(being.vessel) ?? get(`/vessels/${encodeURIComponent(being.vessel)}/diagram`),
    ]);
    diagrams.set(being.vessel, diagram);
    if (being !== this.being) return;
    setText($("#about"), ($("#about").title = described(this.#world, view)));
    this.#vitals.show(being, view, diagram, this.#world.tickNow() / this.#world.rate);
    this.#effects.show(view, diagram);
    this.#machines.show(being, view, diagram, entries);
    this.#showState();
    showTimeline(this.#world, being.log, entries);
    for (const it of document.querySelectorAll(BODY_PANELS)) it.classList.remove("stale");
  }

  async #fetchTab() {
    const { being } = this, tab = this.#tab;
    if (!being || !this.#world.isLive || tab === "body" || (tab === "skills" && this.#hasSkills)) return;
    const rest = { mind: "/shown", memory: `/graph${this.#memory.query}`, skills: "/skills" }[tab];
    const answer = await get(beingPath(being.name, rest));
    if (being !== this.being) return;
    if (tab === "mind") showMind(this.#world, answer);
    if (tab === "memory") this.#memory.show(answer);
    if (tab === "skills") this.#skills.show(being, answer.skills);
    this.#hasSkills ||= tab === "skills";
    $(`#${tab}`).classList.remove("stale");
  }
}
