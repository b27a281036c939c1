// Which part of the plane is on the screen. North is up: +y on open ground, and -y on a map.

const LEAST_SCALE = 1e-4, MOST_SCALE = 160, MOST_FITTED_SCALE = 24;
const MARGIN = 56;

const clamped = (scale) => Math.min(MOST_SCALE, Math.max(LEAST_SCALE, scale));

export class Camera {
  x = 0;
  y = 0;
  /** Pixels in a metre. */
  scale = 10;
  width = 1;
  height = 1;
  /** The sign of y to the north. */
  north = 1;

  toScreen([x, y]) {
    return [this.width / 2 + (x - this.x) * this.scale, this.height / 2 - this.north * (y - this.y) * this.scale];
  }

  toPlane([x, y]) {
    return [this.x + (x - this.width / 2) / this.scale, this.y - (this.north * (y - this.height / 2)) / this.scale];
  }

  shows([x, y], margin = 20) {
    return x > -margin && y > -margin && x < this.width + margin && y < this.height + margin;
  }

  pan(dx, dy) {
    this.x -= dx / this.scale;
    this.y += (this.north * dy) / this.scale;
  }

  /** What is under `point` stays there. */
  zoom(factor, point = [this.width / 2, this.height / 2]) {
    const held = this.toPlane(point);
    this.scale = clamped(this.scale * factor);
    const [x, y] = this.toScreen(held);
    this.pan(point[0] - x, point[1] - y);
  }

  /** `covered` pixels on the left are kept clear. */
  fit(positions, covered = 0, margin = MARGIN) {
    if (!positions.length) return;
    const [[left, right], [bottom, top]] = [0, 1].map((axis) => positions.reduce(
      ([low, high], it) => [Math.min(low, it[axis]), Math.max(high, it[axis])],
      [Infinity, -Infinity],
    ));
    const room = (pixels) => Math.max(pixels - 2 * margin, pixels / 2);
    const scales = [room(this.width - covered) / (right - left), room(this.height) / (top - bottom)];
    this.scale = clamped(Math.min(...scales, MOST_FITTED_SCALE));
    [this.x, this.y] = [(left + right) / 2 - covered / 2 / this.scale, (bottom + top) / 2];
  }
}
