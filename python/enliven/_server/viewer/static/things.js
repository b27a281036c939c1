// A small picture for each common kind of thing, drawn in units of a being's radius.

import { counted, whole } from "./format.js";

const TURN = 2 * Math.PI;

function disc(context, colour, x, y, radius) {
  context.fillStyle = colour;
  context.beginPath();
  context.arc(x, y, radius, 0, TURN);
  context.fill();
}

function shape(context, colour, points) {
  context.fillStyle = colour;
  context.beginPath();
  for (const point of points) context.lineTo(...point);
  context.fill();
}

function box(context, colour, ...rectangle) {
  context.fillStyle = colour;
  context.fillRect(...rectangle);
}

const BERRIES = [[-0.7, 0.2], [0.1, -0.65], [0.75, 0.3], [0, 0.35]];

// Each returns how far down it reaches.
const PICTURES = new Map(Object.entries({
  well(context) {
    disc(context, "#4b5a62", 0, 0, 1.4);
    disc(context, "#27597d", 0, 0, 0.95);
    disc(context, "#4a8fc0", -0.25, -0.25, 0.3);
    return 1.4;
  },
  campfire(context) {
    for (const radius of [3.4, 2.5, 1.6]) disc(context, "#f7a35c0d", 0, 0, radius);
    shape(context, "#d9703a", [[0.1, -1.2], [0.8, 0.2], [0.45, 0.85], [-0.45, 0.85], [-0.8, 0.2]]);
    shape(context, "#f7cf74", [[0, -0.2], [0.35, 0.5], [0, 0.85], [-0.35, 0.5]]);
    return 1;
  },
  berry_bush(context, { left }) {
    for (const [x, y] of [[-0.65, 0.25], [0.65, 0.25], [0, -0.4]]) disc(context, "#2b523b", x, y, 0.95);
    for (const [x, y] of BERRIES.slice(0, left)) disc(context, "#d9628a", x, y, 0.2);
    return 1.2;
  },
  place(context) {
    disc(context, "#ffffff08", 0, 0, 3);
    shape(context, "#56666e", [[-0.45, 0.9], [-0.45, -1], [0.85, -0.5], [-0.25, 0], [-0.25, 0.9]]);
    return 1;
  },
  rock(context) {
    shape(context, "#56626a", [[-0.7, 0.45], [-0.45, -0.3], [0.2, -0.5], [0.7, 0], [0.6, 0.45]]);
    return 0.5;
  },
  apple(context) {
    disc(context, "#b8504c", 0, 0, 0.45);
    disc(context, "#5f9a58", 0.2, -0.5, 0.18);
    return 0.5;
  },
  bed(context) {
    box(context, "#5b6a9a", -0.7, -1, 1.4, 2);
    box(context, "#c9cfd6", -0.7, -1, 1.4, 0.6);
    return 1;
  },
  barrel(context) {
    for (const [colour, radius] of [["#5d4930", 0.95], ["#94734a", 0.7]]) disc(context, colour, 0, 0, radius);
    return 1;
  },
  oven(context) {
    box(context, "#8a6150", -0.9, -0.9, 1.8, 1.8);
    box(context, "#f7a35c", -0.5, 0, 1, 0.6);
    return 0.9;
  },
  stall(context) {
    box(context, "#d8cdb8", -1.5, -0.8, 3, 1.6);
    for (const x of [-1.5, -0.3, 0.9]) box(context, "#b8504c", x, -0.8, 0.6, 1.6);
    return 0.8;
  },
  coin(context) {
    disc(context, "#b8902f", 0, 0, 0.45);
    disc(context, "#f2cf63", 0, 0, 0.32);
    return 0.5;
  },
  berries(context) {
    for (const [x, y] of [[-0.22, 0.15], [0.22, 0.15], [0, -0.22]]) disc(context, "#d9628a", x, y, 0.2);
    return 0.4;
  },
}));

function crate(context) {
  shape(context, "#8a7a5c", [[-0.55, -0.55], [0.55, -0.55], [0.55, 0.55], [-0.55, 0.55]]);
  return 0.6;
}

/** Returns how many pixels it reaches below `point`. */
export function paintThing(context, thing, point, unit) {
  context.save();
  context.translate(...point);
  context.scale(unit, unit);
  const reach = (PICTURES.get(thing.kind) ?? crate)(context, thing);
  context.restore();
  return reach * unit;
}

export const stackName = ({ name, count }) => (count ? `${name} ×${whole(count)}` : name);

/** Its kind, price and owner. */
export const particulars = ({ kind, price, owner }) =>
  [kind, price !== undefined && counted(price, "coin"), owner && `owned by ${owner}`].filter(Boolean).join(" · ");
