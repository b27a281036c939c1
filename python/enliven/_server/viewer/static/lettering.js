// Names and speech bubbles on the map, placed so that they don't cover one another.

import { cut } from "./format.js";

const FAMILY = 'system-ui, "Liberation Sans", sans-serif';
const STYLES = {
  chosen: [`600 13px ${FAMILY}`, "#fff"],
  detail: [`12px ${FAMILY}`, "#f2c572"],
  being: [`12px ${FAMILY}`, "#d3dde0"],
  thing: [`11px ${FAMILY}`, "#7d8f96"],
};
const BUBBLE_WIDTH = 190, LINE_HEIGHT = 16, MOST_LINES = 4, PADDING = 8, TAIL = 8;

const overlap = (a, b) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

function wrapped(context, text) {
  const rows = [""];
  // A long word comes in pieces, as does a script that has no spaces.
  for (const piece of text.replace(/\s+/g, " ").match(/\S{1,14} ?/gu) ?? []) {
    if (rows.at(-1) && context.measureText(rows.at(-1) + piece).width > BUBBLE_WIDTH) rows.push("");
    rows[rows.length - 1] += piece;
  }
  const kept = rows.slice(0, MOST_LINES).map((it) => it.trimEnd());
  if (rows.length > MOST_LINES) kept[MOST_LINES - 1] += "…";
  return { rows: kept, width: Math.max(...kept.map((it) => context.measureText(it).width)) };
}

/** It lasts for one frame. */
export class Lettering {
  #taken = [];

  /** With `isOutlined`, names can be read over walls. */
  constructor(context, camera, isOutlined) {
    this.isOutlined = isOutlined;
    this.context = context;
    this.camera = camera;
    context.textBaseline = "top";
    context.textAlign = "left";
  }

  reserve(x, y, width, height) {
    this.#taken.push({ x, y, width, height });
  }

  /** It goes `gap` below the point or, if that is taken, to one side or above. */
  label(name, [x, y], gap, style) {
    const { context } = this, text = cut(name, style === "detail" ? 80 : 28);
    if (this.style !== style) [context.font, context.fillStyle] = STYLES[style];
    this.style = style;
    const { width } = context.measureText(text), height = 13;
    const corners = [[-width / 2, gap], [gap, -6], [-gap - width, -6], [-width / 2, -gap - height]];
    const boxes = corners.map(([dx, dy]) => ({ x: x + dx, y: y + dy, width, height }));
    const free = boxes.find((it) => !this.#taken.some((other) => overlap(other, it)));
    const box = free ?? ((style === "chosen" || style === "detail") && boxes[0]);
    if (!box) return;
    this.#taken.push(box);
    context.fillStyle = this.isOutlined && style === "thing" ? "#a9babd" : STYLES[style][1];
    if (this.isOutlined) {
      Object.assign(context, { strokeStyle: "#131b1ecc", lineWidth: 3, lineJoin: "round" });
      context.strokeText(text, box.x, box.y);
    }
    context.fillText(text, box.x, box.y);
  }

  /** Each is a line and the point that its tail touches. */
  bubbles(all) {
    const { context } = this, placed = [];
    context.font = `12px ${FAMILY}`;
    for (const [line, x, y] of all) {
      const { rows, width: inner } = (line.wrapped ??= wrapped(context, line.text));
      const width = inner + 2 * PADDING, height = rows.length * LINE_HEIGHT + PADDING + 2;
      const left = Math.max(4, Math.min(x - width / 2, this.camera.width - width - 4));
      const box = { x: left, y: y - TAIL - height, width, height, rows, tip: [x, y] };
      const inTheWay = () => placed.find((it) => overlap(it, box));
      for (let other; (other = inTheWay()); ) box.y = other.y - height - 4;
      placed.push(box);
    }
    for (const { x, y, width, height, rows, tip } of placed.reverse()) {
      const root = Math.max(x + 12, Math.min(tip[0], x + width - 12));
      context.fillStyle = "#f3efe4";
      context.beginPath();
      context.roundRect(x, y, width, height, 8);
      context.moveTo(root + 5, y + height);
      context.lineTo(...tip);
      context.lineTo(root - 5, y + height);
      context.fill();
      context.fillStyle = "#1d2427";
      rows.forEach((row, index) => context.fillText(row, x + PADDING, y + 7 + index * LINE_HEIGHT));
    }
  }
}
