// Where a vessel's states and arrows go: in rows, by their distance from the initial state.

export const WIDTH = 420;
const HEIGHT = 24, GAP = 5, PADDING = 8, TITLE = 22, ROW_GAP = 40, SIDE_GAP = 30, SAG = 26;
export const LETTER = 6.4, MOST_LETTERS = 22;

const widthFor = (node) => Math.max(62, Math.min([...node.name].length, MOST_LETTERS) * LETTER + 28);

/** A box of states, with their places counted from its own corner. */
function boxed(id, nodes, joined) {
  const inner = WIDTH - 2 * PADDING + GAP;
  const columns = Math.min(nodes.length, Math.floor(inner / (Math.max(...nodes.map(widthFor)) + GAP)));
  // Those with arrows of their own go last, and so nearest to whatever is outside.
  const ordered = nodes.toSorted((a, b) => joined.has(a.id) - joined.has(b.id));
  const members = ordered.map((node, index) => ({
    id: node.id,
    x: PADDING + ((index % columns) * inner) / columns,
    y: TITLE + Math.floor(index / columns) * (HEIGHT + GAP),
    width: inner / columns - GAP,
    height: HEIGHT,
  }));
  return { id, members, width: WIDTH, height: members.at(-1).y + HEIGHT + PADDING };
}

function layers(units, unitOf, arrows, first) {
  const onward = Map.groupBy(arrows, (it) => unitOf.get(it.source));
  const depths = new Map([[first, 0]]);
  for (const [unit, depth] of depths) {
    for (const { target } of onward.get(unit) ?? []) {
      const next = unitOf.get(target);
      // A bridge stands beside the state that leads to it, so that a route reads along a row.
      if (!depths.has(next)) depths.set(next, next.isBridge && !unit.members.length ? depth : depth + 1);
    }
  }
  // What nothing leads to, such as "any state", stands near what it leads to.
  const near = (unit) => Math.max(1, ...(onward.get(unit) ?? []).map((it) => depths.get(unitOf.get(it.target)) ?? 1));
  const grouped = Map.groupBy(units, (it) => depths.get(it) ?? near(it));
  return [...grouped].sort(([a], [b]) => a - b).map(([, layer]) => layer);
}

function wrapped(layer) {
  const rows = [[]];
  let used = 0;
  for (const unit of layer) {
    if (used && used + unit.width > WIDTH) {
      rows.push([]);
      used = 0;
    }
    rows.at(-1).push(unit);
    used += unit.width + SIDE_GAP;
  }
  return rows;
}

/** Gives the rectangle of each node and box by its id, and the height of it all. */
export function layOut({ nodes, arrows }) {
  const joined = new Set(arrows.flatMap((it) => [it.source, it.target]));
  const units = [...Map.groupBy(nodes, (it) => it.box ?? it.id)].map(([id, group]) => group[0].box
    ? boxed(id, group, joined)
    : { id, members: [], width: widthFor(group[0]), height: HEIGHT, isBridge: group[0].kind === "bridge" });
  const unitOf = new Map(units.flatMap((unit) => [unit, ...unit.members].map((it) => [it.id, unit])));
  const first = unitOf.get(nodes.find((it) => it.kind === "initial").id);
  const places = new Map();
  let y = 2;
  const levels = layers(units, unitOf, arrows, first);
  for (const row of (units.length === 2 ? [levels.flat()] : levels).flatMap(wrapped)) {
    const spare = WIDTH - row.reduce((sum, it) => sum + it.width, 0);
    const gap = Math.max(spare / (row.length + 1), Math.min(SIDE_GAP, spare / (row.length - 1 || 1)));
    let x = (spare - gap * (row.length - 1)) / 2;
    for (const unit of row) {
      places.set(unit.id, { x, y, width: unit.width, height: unit.height, isBox: unit.members.length > 0 });
      for (const it of unit.members) places.set(it.id, { ...it, x: x + it.x, y: y + it.y });
      x += unit.width + gap;
    }
    y += Math.max(...row.map((it) => it.height)) + ROW_GAP;
  }
  const bottom = y - ROW_GAP, ends = arrows.map((it) => [places.get(it.source), places.get(it.target)]);
  const sagsOut = ([a, b]) => a !== b && a.y === b.y && !areNeighbours(a, b) && a.y + a.height + SAG > bottom;
  return { places, height: bottom + (ends.some(sagsOut) ? SAG : PADDING) };
}

/** Whether a straight arrow fits between two rectangles of one row. */
function areNeighbours(a, b) {
  const gap = Math.max(b.x - a.x - a.width, a.x - b.x - b.width);
  return gap > 2 * GAP && gap < 62 + 2 * SIDE_GAP;
}

/** An SVG path between two rectangles. The way back runs beside it, and not over it. */
export function pathBetween(a, b) {
  const middle = (it) => it.x + it.width / 2;
  if (a === b) {
    const x = a.x + a.width, y = a.y + HEIGHT / 2;
    return `M${x},${y - 6} c20,-10 20,22 0,12`;
  }
  if (a.y === b.y) {
    const way = Math.sign(b.x - a.x), y = a.y + HEIGHT / 2 - 4 * way;
    const from = middle(a) + (way * a.width) / 2, to = middle(b) - (way * b.width) / 2;
    const gap = Math.abs(to - from);
    if (areNeighbours(a, b)) return `M${from},${y} H${to}`;
    const bottom = a.y + a.height, sag = bottom + Math.min(30, 16 + gap / 14) + 3 * way;
    const [start, end] = [middle(a) + 12 * way, middle(b) - 12 * way];
    return `M${start},${bottom} C${start},${sag} ${end},${sag} ${end},${bottom}`;
  }
  const way = Math.sign(b.y - a.y);
  const lean = Math.max(-18, Math.min(18, (middle(b) - middle(a)) / 3));
  const start = (a.isBox ? middle(b) : middle(a) + (b.isBox ? 0 : lean)) - 6 * way;
  const end = (b.isBox ? middle(a) : middle(b) - (a.isBox ? 0 : lean)) - 6 * way;
  const [top, bottom] = way > 0 ? [a.y + a.height, b.y] : [a.y, b.y + b.height];
  const half = (top + bottom) / 2;
  // One that skips a row bows out, or it would hide behind the states between.
  const bow = Math.abs(bottom - top) > 2 * ROW_GAP && !a.isBox && !b.isBox ? -70 * way : 0;
  return `M${start},${top} C${start + bow},${half} ${end + bow},${half} ${end},${bottom}`;
}
