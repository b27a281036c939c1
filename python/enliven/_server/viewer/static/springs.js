// Spreads a small graph out in a rectangle. A node that had a place starts from it.

const LENGTH = 34, MARGIN = 22;

function relax(points, links, heat) {
  for (const it of points) Object.assign(it, { dx: -0.05 * it.x, dy: -0.11 * it.y });
  const pull = (a, b, force) => {
    const dx = b.x - a.x, dy = b.y - a.y, share = force(Math.max(1, Math.hypot(dx, dy)));
    a.dx += dx * share;
    a.dy += dy * share;
    b.dx -= dx * share;
    b.dy -= dy * share;
  };
  points.forEach((a, index) => {
    for (const b of points.slice(index + 1)) pull(a, b, (distance) => -60 / distance ** 2);
  });
  for (const [a, b] of links) pull(a, b, (distance) => (0.2 * (distance - LENGTH)) / distance);
  for (const it of points) {
    const share = Math.min(1, heat / (Math.hypot(it.dx, it.dy) || 1));
    it.x += it.dx * share;
    it.y += it.dy * share;
  }
}

/** Gives a point for each id, whose `at` is its place in the rectangle. */
export function spread(ids, edges, before, width, height) {
  const points = new Map(ids.map((id, index) => {
    // A sunflower's spiral: even, and the same each time.
    const radius = 14 * Math.sqrt(index + 1), angle = 2.4 * index;
    return [id, before.get(id) ?? { x: radius * Math.cos(angle), y: radius * Math.sin(angle) }];
  }));
  const all = [...points.values()], links = edges.map((it) => [points.get(it.source), points.get(it.target)]);
  for (let round = 160; round > 0; round--) relax(all, links, round / 16);
  const [x, y] = [["x", width - 2 * MARGIN], ["y", height]].map(([axis, room]) => {
    const low = Math.min(...all.map((it) => it[axis])), high = Math.max(...all.map((it) => it[axis]));
    const scale = Math.min(2, (room - 2 * MARGIN) / (high - low));
    return (it) => (it[axis] - (low + high) / 2) * scale;
  });
  for (const it of all) it.at = [width / 2 + x(it), height / 2 + y(it)];
  return points;
}
