// Draws a map's floor, walls and doors, and what a being can see of it.

import { CLOSED, FLOOR, LOCKED, MOST_STEP, OPEN, SIDE, WALL } from "./tiles.js";

/** By tile, as red, green and blue. */
const COLOURS = [null, [92, 108, 118], [122, 94, 56], [217, 160, 87], [232, 92, 84]];
const NIGHT = [17, 24, 36], NOON = [36, 50, 45];
/** Pixels: the narrowest square of a picture, and the narrowest tile that is drawn as a shape. */
const LEAST_SQUARE = 1.5, LEAST_SHAPE = 7;
const RAYS = 1080, TURN = 2 * Math.PI;

const snapped = (pixels) => Math.round(pixels * devicePixelRatio) / devicePixelRatio;
const css = (colour) => `rgb(${colour.map(Math.round).join(" ")})`;

/** A chunk with a pixel for each square. The floor is clear, since its colour changes with the hour. */
class Picture {
  #context = new OffscreenCanvas(SIDE, SIDE).getContext("2d");

  constructor({ codes, step }) {
    const image = new ImageData(SIDE, SIDE);
    codes.forEach((code, place) => {
      if (code === FLOOR) return;
      image.data.set(COLOURS[step === 1 ? code : WALL], 4 * place);
      image.data[4 * place + 3] = step === 1 ? 255 : 255 * Math.sqrt(code / 8);
    });
    this.#context.putImageData(image, 0, 0);
    this.canvas = this.#context.canvas;
  }

  set(place, code) {
    const pixel = Uint8ClampedArray.from(code === FLOOR ? [0, 0, 0, 0] : [...COLOURS[code], 255]);
    this.#context.putImageData(new ImageData(pixel, 1), place % SIDE, Math.floor(place / SIDE));
  }
}

/** The tiles that are on the screen, and where their edges fall, in whole pixels so that no seam shows. */
class View {
  constructor(camera, tiles) {
    const [left, top] = camera.toScreen([0, 0]), side = camera.scale * tiles.tile;
    const span = (origin, pixels, count) =>
      [Math.max(0, Math.floor(-origin / side)), Math.min(count, Math.ceil((pixels - origin) / side))];
    this.side = side;
    this.columns = span(left, camera.width, tiles.width);
    this.rows = span(top, camera.height, tiles.height);
    this.x = (column) => snapped(left + column * side);
    this.y = (row) => snapped(top + row * side);
  }

  box(column, row, endColumn, endRow) {
    return [this.x(column), this.y(row), this.x(endColumn) - this.x(column), this.y(endRow) - this.y(row)];
  }

  *chunks(step) {
    const size = step * SIDE, { columns, rows } = this;
    for (let down = Math.floor(rows[0] / size); down * size < rows[1]; down++) {
      for (let across = Math.floor(columns[0] / size); across * size < columns[1]; across++) yield [across, down];
    }
  }
}

/** Until a chunk has come, its part of a coarser one stands in. */
function paintPictures(context, view, tiles, chunks) {
  for (const wanted of chunks) {
    let chunk = wanted, shrink = 1;
    while (!chunk.codes && chunk.step < MOST_STEP) {
      shrink *= 2;
      chunk = tiles.chunk(2 * chunk.step, chunk.across >> 1, chunk.down >> 1, false);
    }
    if (!chunk.codes) continue;
    const { across, down } = wanted, size = wanted.step * SIDE, part = SIDE / shrink;
    context.drawImage(
      (chunk.picture ??= new Picture(chunk)).canvas,
      (across % shrink) * part, (down % shrink) * part, part, part,
      ...view.box(across * size, down * size, (across + 1) * size, (down + 1) * size),
    );
  }
}

function paintDoor(context, view, tiles, column, row, code) {
  const isSolid = (dx, dy) => tiles.at(column + dx, row + dy) > FLOOR;
  const isAcross = isSolid(-1, 0) + isSolid(1, 0) >= isSolid(0, -1) + isSolid(0, 1);
  const [x, y, width, height] = view.box(column, row, column + 1, row + 1);
  // In shares of the tile, along the wall and through it.
  const fill = (along, through, length, depth) => (isAcross
    ? context.fillRect(x + along * width, y + through * height, length * width, depth * height)
    : context.fillRect(x + through * width, y + along * height, depth * width, length * height));
  context.fillStyle = css(COLOURS[code === OPEN ? CLOSED : code]);
  if (code === OPEN) return fill(0, 0, 0.2, 1);
  fill(0, 0.25, 1, 0.5);
  context.fillStyle = "#2a1210";
  if (code === LOCKED) fill(0.38, 0.38, 0.24, 0.24);
}

function paintShapes(context, view, tiles) {
  const { columns: [first, end], rows } = view, doors = [], depth = Math.round(view.side / 4);
  /** Each run of columns for which `fits` holds, as a box. */
  const runs = (row, fits, fill) => {
    for (let column = first, start = null; column <= end; column++) {
      if (column < end && fits(column)) start ??= column;
      else if (start !== null) {
        fill(...view.box(start, row, column, row + 1));
        start = null;
      }
    }
  };
  const codesOf = (row) => Array.from({ length: end - first }, (_, it) => tiles.at(first + it, row));
  for (let row = rows[0], codes = codesOf(row); row < rows[1]; row++) {
    const below = codesOf(row + 1), isWall = (column) => codes[column - first] === WALL;
    context.fillStyle = css(COLOURS[WALL]);
    runs(row, isWall, (...box) => context.fillRect(...box));
    context.fillStyle = "#3e4c54";
    const hasFace = (column) => isWall(column) && below[column - first] !== WALL;
    runs(row, hasFace, (x, y, width, height) => context.fillRect(x, y + height - depth, width, depth));
    codes.forEach((code, place) => code > WALL && doors.push([first + place, row, code]));
    codes = below;
  }
  for (const door of doors) paintDoor(context, view, tiles, ...door);
}

/** How many tiles a ray goes before it meets a wall or a shut door. The tile that it starts in doesn't stop it. */
function reach(tiles, [x, y], dx, dy, most) {
  let column = Math.floor(x), row = Math.floor(y);
  const [eachX, eachY] = [1 / Math.abs(dx), 1 / Math.abs(dy)];
  let nextX = eachX * (dx > 0 ? column + 1 - x : x - column), nextY = eachY * (dy > 0 ? row + 1 - y : y - row);
  for (;;) {
    const length = Math.min(nextX, nextY);
    if (length >= most) return most;
    if (nextX < nextY) [column, nextX] = [column + Math.sign(dx), nextX + eachX];
    else [row, nextY] = [row + Math.sign(dy), nextY + eachY];
    const code = tiles.at(column, row);
    if (code !== FLOOR && code !== OPEN) return length;
  }
}

/** The corners of what can be seen from a position. */
function sightFrom(tiles, position, metres) {
  const { tile } = tiles, start = position.map((it) => it / tile);
  return Array.from({ length: RAYS }, (_, ray) => {
    // Half a step off the axes, so that no ray runs along an edge.
    const angle = ((ray + 0.5) * TURN) / RAYS, dx = Math.cos(angle), dy = Math.sin(angle);
    const length = tile * reach(tiles, start, dx, dy, metres / tile);
    return [position[0] + dx * length, position[1] + dy * length];
  });
}

function paintSight(context, camera, tiles, position, metres) {
  const centre = camera.toScreen(position);
  const glow = context.createRadialGradient(...centre, 0, ...centre, metres * camera.scale);
  glow.addColorStop(0, "#ffe9a83d");
  glow.addColorStop(1, "#ffe9a814");
  context.beginPath();
  for (const it of sightFrom(tiles, position, metres)) context.lineTo(...camera.toScreen(it));
  context.fillStyle = glow;
  context.fill();
}

/** From 0 at night to 1 by day. A scene with no day has no night. */
function daylight(world) {
  if (!world.day) return 1;
  const height = -Math.cos((TURN * world.secondAt(world.tickNow())) / 86400);
  return Math.min(1, Math.max(0, 0.7 + 2 * height));
}

/** `eye` is the position whose sight is shown, if any. */
export function paintWalls(context, world, camera, eye) {
  const { tiles } = world, view = new View(camera, tiles), light = daylight(world), { columns, rows } = view;
  if (columns[0] >= columns[1] || rows[0] >= rows[1]) return;
  let step = 1;
  while (step * view.side < LEAST_SQUARE && step < MOST_STEP) step *= 2;
  const chunks = [...view.chunks(step)].map((it) => tiles.chunk(step, ...it, world.isLive));
  context.fillStyle = css(NIGHT.map((it, part) => it + (NOON[part] - it) * light));
  context.fillRect(...view.box(columns[0], rows[0], columns[1], rows[1]));
  if (eye && step === 1 && world.sight) paintSight(context, camera, tiles, eye, world.sight);
  if (view.side >= LEAST_SHAPE) return paintShapes(context, view, tiles);
  context.imageSmoothingEnabled = step * view.side < 3;
  paintPictures(context, view, tiles, chunks);
}
