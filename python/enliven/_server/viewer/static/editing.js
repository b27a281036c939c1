// A designer's changes on the map: moving beings and things, placing things and setting tiles.

import { beingPath, get, inZone, request } from "./api.js";
import { $, html, setList } from "./dom.js";
import { attempt, flash } from "./notices.js";

const TILES = { wall: "wall", floor: "floor", closed: "closed door", open: "open door", locked: "locked door" };

const toCentimetres = (position) => position.map((it) => Math.round(it * 100) / 100);

export class Editor {
  #world;

  constructor(world) {
    this.#world = world;
    $("#place").onclick = () => this.arm(!this.isArmed);
    $("#brush").onchange = () => this.arm(true);
    $("#brush").onfocus = () => attempt(() => this.#list());
    world.on("ready", () => world.mayWrite && attempt(() => this.#list()));
    world.on("clock", () => {
      $("#tools").hidden = !world.mayWrite;
      if (!world.mayWrite) this.arm(false);
    });
  }

  /** Whether a click on the map places something. */
  get isArmed() {
    return $("#place").getAttribute("aria-pressed") === "true";
  }

  arm(isOn) {
    $("#place").setAttribute("aria-pressed", isOn);
    $("#map").classList.toggle("placing", isOn);
  }

  /** `item` is a `being` or a `thing`. */
  move({ being, thing }, to) {
    const { name } = being ?? thing, position = toCentimetres(to);
    return attempt(async () => {
      if (!(await this.#isFree(position, name))) return;
      if (thing) return request("PUT", `/things/${encodeURIComponent(name)}/position`, { position });
      await request("PATCH", beingPath(name), { position });
      being.drawn = [...position];
    });
  }

  place(at) {
    const option = $("#brush").selectedOptions[0], position = toCentimetres(at), { tiles } = this.#world;
    if (!option) return;
    return attempt(async () => {
      if (option.dataset.tile) {
        const [column, row] = tiles.cellOf(at);
        return request("PUT", "/map/tiles", { column, row, tile: option.dataset.tile });
      }
      if (!(await this.#isFree(position, `The ${option.value}`))) return;
      const { name } = await request("POST", "/things", { kind: option.value, position });
      flash("edit", "good", `${name} has been placed.`);
    });
  }

  /** It asks the server, since from afar the page has no tiles. */
  async #isFree(position, what) {
    const { tiles } = this.#world;
    if (!tiles) return true;
    const [column, row] = tiles.cellOf(position);
    const isWall = async () => (await get(inZone("/map", { column, row, columns: 1, rows: 1 }))).rows[0] === "#";
    const cause = !tiles.has(column, row) ? "that is outside the map" : (await isWall()) && `column ${column}, row ${row} is a wall`;
    if (cause) flash("edit", "warn", `${what} can't go there: ${cause}.`);
    return !cause;
  }

  async #list() {
    const { kinds } = await get("/kinds");
    const groups = [["Things", kinds.map((it) => [it])], ...(this.#world.tiles ? [["Tiles", Object.entries(TILES)]] : [])];
    setList($("#brush"), groups, ([label, items]) => html("optgroup", { label }, items.map(([key, words]) =>
      html("option", words ? { "data-tile": key } : { value: key }, words ?? key))));
  }
}
