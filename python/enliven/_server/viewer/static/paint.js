// One frame of the map.

import { colourOf } from "./colours.js";
import { whole } from "./format.js";
import { Lettering } from "./lettering.js";
import { paintThing, particulars, stackName } from "./things.js";
import { WALL } from "./tiles.js";
import { paintWalls } from "./walls.js";

const GROUND = "#131b1e", TURN = 2 * Math.PI;
const MOST_NAMES = 90, MOST_BUBBLES = 7, MOST_TRAILS = 40, MOST_PICTURES = 200;

function paintGrid(context, camera) {
  const { width, height, scale } = camera;
  const power = 10 ** Math.floor(Math.log10(60 / scale));
  const metres = power * [1, 2, 5, 10].find((it) => it * power * scale >= 59.9);
  const gap = metres * scale, [left, top] = camera.toScreen([0, 0]);
  context.fillStyle = GROUND;
  context.fillRect(0, 0, width, height);
  context.fillStyle = "#1b262a";
  for (let x = left % gap; x < width; x += gap) context.fillRect(Math.round(x), 0, 1, height);
  for (let y = top % gap; y < height; y += gap) context.fillRect(0, Math.round(y), width, 1);
  return metres;
}

function paintRuler(context, camera, metres, lettering) {
  const length = metres * camera.scale, x = camera.width - 16 - length, y = camera.height - 16;
  context.fillStyle = "#7d8f96";
  context.fillRect(x, y, length, 1);
  for (const end of [x, x + length]) context.fillRect(end, y - 4, 1, 5);
  lettering.label(`${metres < 1 ? metres : whole(metres)} m`, [x + length / 2, y - 18], 0, "thing");
}

/** It stands before the ruler. */
function paintCompass(context, camera, metres, lettering) {
  const x = camera.width - 56 - metres * camera.scale, y = camera.height - 24;
  context.fillStyle = "#7d8f96";
  context.beginPath();
  for (const [dx, dy] of [[0, -9], [6, 8], [0, 4], [-6, 8]]) context.lineTo(x + dx, y + dy);
  context.fill();
  lettering.label("N", [x + 14, y - 4], 0, "thing");
}

function ring(context, [x, y], radius, colour, width = 1.5) {
  context.beginPath();
  context.arc(x, y, radius, 0, TURN);
  context.strokeStyle = colour;
  context.lineWidth = width;
  context.stroke();
}

/** `way` is the points that lie ahead of it. */
function paintTrail(context, camera, { being, point }, way, isChosen, isOnMap) {
  const points = [point];
  let left = 3 * (camera.width + camera.height), length = 0;
  // Dashing a line to somewhere far off the screen would take the whole frame.
  for (const end of way.map((it) => camera.toScreen(it))) {
    const from = points.at(-1), leg = Math.hypot(end[0] - from[0], end[1] - from[1]);
    points.push(leg > left ? from.map((it, axis) => it + ((end[axis] - it) * left) / leg) : end);
    length += leg;
    if ((left -= leg) <= 0) break;
  }
  if (length < 12) return;
  context.globalAlpha = isChosen ? 0.9 : isOnMap ? 0.7 : 0.3;
  ring(context, camera.toScreen(way.at(-1)), 3, colourOf(being.state), isOnMap ? 1.75 : 1.25);
  context.setLineDash([2, 5]);
  context.beginPath();
  // From the far end, so that the dashes stand still.
  for (const it of points.reverse()) context.lineTo(...it);
  context.stroke();
  context.setLineDash([]);
  context.globalAlpha = 1;
}

const isInWall = ({ tiles }, camera, point) => tiles?.at(...tiles.cellOf(camera.toPlane(point))) === WALL;

function paintDragged(context, world, camera, dragged, radius) {
  const { point, thing } = dragged;
  context.globalAlpha = 0.7;
  if (thing) paintThing(context, thing, point, radius);
  else paintBody(context, dragged, radius);
  context.globalAlpha = 1;
  ring(context, point, radius + 5, isInWall(world, camera, point) ? "#f7605c" : "#6fd3b0", 2);
}

function paintBody(context, { being, point: [x, y] }, radius) {
  context.fillStyle = colourOf(being.state);
  // At this size a square looks like a disc, and takes a fraction of the time without a GPU.
  if (radius < 2.5 && !being.menace) return context.fillRect(x - 1.75, y - 1.75, 3.5, 3.5);
  context.beginPath();
  if (being.menace) {
    const reach = radius * 1.35;
    for (const [dx, dy] of [[0, -1], [1, 0], [0, 1], [-1, 0]]) context.lineTo(x + dx * reach, y + dy * reach);
    context.closePath();
  } else if (being.player) {
    context.roundRect(x - radius, y - radius, 2 * radius, 2 * radius, radius / 3);
  } else {
    context.arc(x, y, radius, 0, TURN);
  }
  if (radius > 4 || being.menace) {
    context.strokeStyle = being.menace ? "#f7605c" : GROUND;
    context.lineWidth = 3.5;
    context.stroke();
  }
  context.fill();
}

/** Beings may stand on one spot, where all but the last would be hidden. */
function nudgeApart(bodies, gap) {
  for (let round = 0; round < 3; round++) {
    bodies.forEach(({ point: a }, index) => {
      for (let other = index + 1; other < bodies.length; other++) {
        const b = bodies[other].point, dx = b[0] - a[0], dy = b[1] - a[1], distance = Math.hypot(dx, dy);
        if (distance >= gap) continue;
        const angle = distance < 0.5 ? 0.5 * round : Math.atan2(dy, dx), push = (gap - distance) / 2;
        [Math.cos(angle), Math.sin(angle)].forEach((share, axis) => {
          a[axis] -= share * push;
          b[axis] += share * push;
        });
      }
    });
  }
}

/** A line stays while the game is paused, and can still be read when it is fast. */
function isSpeaking(world, { line }) {
  if (!line) return false;
  const seconds = (world.tickNow() - line.tick) / world.rate;
  return seconds < 3 + line.text.length / 15 || performance.now() - line.at < 2000;
}

/** In pixels. On a map a being must fit through a door. */
function radiusOf({ tiles }, { scale }) {
  const fitting = tiles ? 1.5 + 0.36 * scale * Math.max(tiles.tile, 1) : Infinity;
  return Math.max(2.2, Math.min(11, 2.6 * Math.sqrt(scale), fitting));
}

/** Returns the `bodies` and `things` that are in view, each with the point at which it was drawn. */
export function paint(context, world, { camera, selected, hovered, pointed, dragged, stressed }, tick) {
  const metres = paintGrid(context, camera), lettering = new Lettering(context, camera, world.tiles !== null);
  const radius = radiusOf(world, camera);
  if (world.tiles) paintWalls(context, world, camera, selected && world.positionOf(selected, tick));
  const things = [], bodies = [];
  for (const thing of world.things.values()) {
    const point = !thing.holder && camera.toScreen(thing.position);
    if (point && camera.shows(point)) things.push({ thing, point });
  }
  for (const being of world.beings.values()) {
    const point = camera.toScreen(being.drawn ?? being.position);
    if (camera.shows(point)) bodies.push({ being, point });
  }
  const isRoomy = bodies.length <= MOST_NAMES;
  if (isRoomy) nudgeApart(bodies, 2 * radius + 1);
  for (const it of isRoomy ? bodies : []) {
    if (isInWall(world, camera, it.point)) it.point = camera.toScreen(it.being.drawn ?? it.being.position);
  }
  const isChosen = ({ being }) => being === selected || being === hovered;
  const chosen = bodies.filter(isChosen), others = bodies.filter((it) => !isChosen(it));

  if (things.length <= MOST_PICTURES) {
    for (const it of things) it.reach = paintThing(context, it.thing, it.point, radius);
  } else {
    context.fillStyle = "#3b4d4a";
    for (const { point: [x, y] } of things) context.fillRect(x - 1.5, y - 1.5, 3, 3);
  }
  for (const it of bodies.length <= MOST_TRAILS ? bodies : chosen) {
    if (!it.being.journey) continue;
    paintTrail(context, camera, it, world.wayOf(it.being, tick).slice(1), isChosen(it), world.tiles !== null);
  }
  for (const it of [...others, ...chosen]) {
    context.globalAlpha = stressed === null || it.being.state === stressed ? 1 : 0.15;
    paintBody(context, it, radius);
    const faction = radius > 3 && world.factions.get(it.being.faction);
    if (faction) ring(context, it.point, radius + 2, faction.colour, 2);
  }
  context.globalAlpha = 1;
  for (const { being, point } of chosen) {
    ring(context, point, radius + 5, being === selected ? "#fff" : "#fff6");
  }
  if (dragged) paintDragged(context, world, camera, dragged, radius);

  // In order of importance, since whatever would overlap something earlier is left out.
  const bubbles = [];
  for (const { point: [x, y] } of isRoomy ? bodies : []) {
    lettering.reserve(x - radius, y - radius, 2 * radius, 2 * radius);
  }
  for (const { being, point } of chosen) lettering.label(being.name, point, radius + 8, "chosen");
  const shown = things.find((it) => it.thing.name === pointed?.name);
  if (shown) {
    lettering.label(stackName(shown.thing), shown.point, radius + 6, "chosen");
    lettering.label(particulars(shown.thing), shown.point, radius + 21, "detail");
  }
  for (const { being, point: [x, y] } of isRoomy ? others : []) {
    lettering.label(being.name, [x, y], radius + 4, "being");
  }
  for (const { thing, point: [x, y], reach } of isRoomy && things.length <= MOST_NAMES ? things : []) {
    // Rooms are too small to label each of many, such as bed-12.
    const isNumbered = world.tiles && thing.name.replace(/(-\d+)+$/, "") === thing.kind && thing.name !== thing.kind;
    if (thing !== shown?.thing && !isNumbered) lettering.label(stackName(thing), [x, y], reach + 4, "thing");
  }
  paintRuler(context, camera, metres, lettering);
  if (world.tiles) paintCompass(context, camera, metres, lettering);
  const speakers = camera.scale > 2 ? others.filter((it) => isSpeaking(world, it.being)) : [];
  speakers.sort((a, b) => b.being.player - a.being.player);
  for (const { being, point: [x, y] } of [...chosen, ...speakers]) {
    if (bubbles.length < MOST_BUBBLES && isSpeaking(world, being)) bubbles.push([being.line, x, y - radius - 3]);
  }
  lettering.bubbles(bubbles);
  return { bodies, things, radius, isRoomy: isRoomy && camera.scale > 2 };
}
