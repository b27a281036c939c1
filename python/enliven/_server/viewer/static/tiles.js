// The page's copy of the map: only the parts that have been looked at, at the detail that was needed.

import { get, inZone, Refusal } from "./api.js";

export const FLOOR = 0, WALL = 1, OPEN = 2, CLOSED = 3, LOCKED = 4;
/** Squares along a chunk's side. A square is `step` tiles wide. */
export const SIDE = 128;
export const MOST_STEP = 128;

const LETTERS = ".#ODL", NAMES = ["floor", "wall", "open", "closed", "locked"];
const MOST_KEPT = 300, MOST_IN_FLIGHT = 4, RETRY_MILLISECONDS = 1000;

const keyOf = (step, across, down) => (step * SIDE + across) * SIDE + down;

export class Tiles {
  /** Goes up whenever what it has changes. */
  version = 0;
  /** The least lately used come first. */
  #chunks = new Map();
  #inFlight = 0;

  constructor({ width, height, tile }) {
    Object.assign(this, { width, height, tile });
  }

  cellOf([x, y]) {
    return [Math.floor(x / this.tile), Math.floor(y / this.tile)];
  }

  has(column, row) {
    return column >= 0 && row >= 0 && column < this.width && row < this.height;
  }

  /** A wall outside the map, and undefined for a tile that hasn't been fetched. */
  at(column, row) {
    if (!this.has(column, row)) return WALL;
    return this.#holder(1, column, row)?.codes?.[(row % SIDE) * SIDE + (column % SIDE)];
  }

  /** Its `codes` are tiles for a step of 1, and otherwise eighths of wall. They are null until they have come. */
  chunk(step, across, down, mayFetch) {
    const key = keyOf(step, across, down);
    const chunk = this.#chunks.get(key) ?? { step, across, down, codes: null, due: 0, changes: null };
    this.#chunks.delete(key);
    this.#chunks.set(key, chunk);
    if (this.#chunks.size > MOST_KEPT) this.#chunks.delete(this.#chunks.keys().next().value);
    if (mayFetch && chunk.due <= performance.now() && !chunk.changes && this.#inFlight < MOST_IN_FLIGHT) {
      this.#fetch(chunk);
    }
    return chunk;
  }

  take({ column, row, tile }) {
    const code = NAMES.indexOf(tile), chunk = this.#holder(1, column, row);
    const place = (row % SIDE) * SIDE + (column % SIDE);
    // A door that only opens or shuts shades its square as before.
    if (code <= WALL || this.at(column, row) <= WALL) {
      for (let step = 2; step <= MOST_STEP; step *= 2) {
        const coarse = this.#holder(step, column, row);
        if (coarse) coarse.due = Math.min(coarse.due, performance.now() + RETRY_MILLISECONDS);
      }
    }
    chunk?.changes?.set(place, code);
    if (!chunk?.codes) return;
    chunk.codes[place] = code;
    chunk.picture?.set(place, code);
    this.version++;
  }

  #holder(step, column, row) {
    return this.#chunks.get(keyOf(step, Math.floor(column / step / SIDE), Math.floor(row / step / SIDE)));
  }

  async #fetch(chunk) {
    const { step, across, down } = chunk, first = { column: across * SIDE * step, row: down * SIDE * step };
    // Events may overtake the response.
    Object.assign(chunk, { changes: new Map(), due: Infinity });
    this.#inFlight++;
    try {
      const path = step === 1 ? inZone("/map", { ...first, columns: SIDE, rows: SIDE }) : inZone("/map/shades", { ...first, step });
      const { rows } = await get(path), codes = new Uint8Array(SIDE * SIDE);
      rows.forEach((letters, row) => {
        codes.set(Array.from(letters, (it) => (step === 1 ? LETTERS.indexOf(it) : Number(it))), row * SIDE);
      });
      chunk.changes.forEach((code, place) => (codes[place] = code));
      Object.assign(chunk, { codes, picture: null });
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      chunk.due = performance.now() + RETRY_MILLISECONDS;
    } finally {
      chunk.changes = null;
      this.#inFlight--;
      this.version++;
    }
  }
}
