// The live map: its frames, and the pointer. `paint.js` does the drawing.

import { Camera } from "./camera.js";
import { $ } from "./dom.js";
import { paint } from "./paint.js";

const REACH = 16, DRAG = 4;
/** For how long frames go on after the last change, so that easing comes to rest. */
const SETTLE_MILLISECONDS = 2500;

export class MapView {
  camera = new Camera();
  selected = null;
  hovered = null;
  /** A state to pick out from the others. */
  stressed = null;
  isFollowing = false;
  #canvas = $("#map");
  #world;
  #inView = [];
  #tick = 0;
  #frameAt = 0;
  #changedAt = 0;
  #version = -1;

  constructor(world, select) {
    this.#world = world;
    this.#listen(select);
    new ResizeObserver(() => this.#resize()).observe(this.#canvas);
    this.#resize();
    requestAnimationFrame(this.#frame);
  }

  redraw() {
    this.#changedAt = performance.now();
  }

  fit() {
    const world = this.#world;
    const beings = [...world.beings.values()].map((it) => world.positionOf(it));
    this.camera.fit([...beings, ...[...world.things.values()].map((it) => it.position)]);
    this.follow(false);
  }

  zoom(factor, point) {
    this.camera.zoom(factor, point);
    this.redraw();
  }

  follow(isOn) {
    this.isFollowing = isOn;
    $("#follow").setAttribute("aria-pressed", isOn);
    this.redraw();
  }

  /** Brings a being into view, and near enough to be told from a crowd. */
  reveal(being) {
    const position = this.#world.positionOf(being), { camera } = this;
    if (camera.scale < 4 || !camera.shows(camera.toScreen(position), -40)) {
      [camera.x, camera.y, camera.scale] = [position[0], position[1], Math.max(camera.scale, 10)];
    }
    this.redraw();
  }

  #resize() {
    const canvas = this.#canvas, { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(this.camera, { width, height });
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.#paint();
  }

  #at(point) {
    let nearest = null, least = REACH;
    for (const { being, point: [x, y] } of this.#inView) {
      const distance = Math.hypot(x - point[0], y - point[1]);
      if (distance < least) [nearest, least] = [being, distance];
    }
    return nearest;
  }

  #listen(select) {
    const canvas = this.#canvas, pointOf = (event) => [event.offsetX, event.offsetY];
    let held = null, isDragging = false;
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      [held, isDragging] = [pointOf(event), false];
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const point = pointOf(event);
      if (held) {
        const dx = point[0] - held[0], dy = point[1] - held[1];
        isDragging ||= Math.hypot(dx, dy) > DRAG;
        if (!isDragging) return;
        this.camera.pan(dx, dy);
        this.follow(false);
        held = point;
      } else {
        this.hovered = this.#at(point);
        canvas.classList.toggle("pointing", this.hovered !== null);
        this.redraw();
      }
    };
    canvas.onpointerup = (event) => {
      if (held && !isDragging) select(this.#at(pointOf(event)));
      held = null;
    };
    canvas.onpointercancel = canvas.onpointerleave = () => {
      held = this.hovered = null;
      this.redraw();
    };
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
      this.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.002)), pointOf(event));
    }, { passive: false });
    $("#zoom-in").onclick = () => this.zoom(1.5);
    $("#zoom-out").onclick = () => this.zoom(1 / 1.5);
    $("#fit").onclick = () => this.fit();
    $("#follow").onclick = () => this.follow(!this.isFollowing);
  }

  #frame = (now) => {
    requestAnimationFrame(this.#frame);
    const world = this.#world, seconds = (now - this.#frameAt) / 1000;
    this.#frameAt = now;
    if (world.isRunning || world.version !== this.#version) this.redraw();
    this.#version = world.version;
    if (now - this.#changedAt > SETTLE_MILLISECONDS) return;
    this.#move(seconds);
    this.#paint();
  };

  /** Messages come unevenly, so time and positions ease toward what they say. */
  #move(seconds) {
    const world = this.#world, ease = (rate) => 1 - Math.exp(-rate * seconds);
    if (world.isRunning) this.#tick += Math.min(seconds, 1) * world.rate * world.clock.speed;
    this.#tick += (world.tickNow() - this.#tick) * (world.isRunning ? ease(5) : 1);
    const share = ease(14);
    for (const being of world.beings.values()) {
      const [x, y] = world.positionOf(being, this.#tick), drawn = (being.drawn ??= [x, y]);
      drawn[0] += (x - drawn[0]) * share;
      drawn[1] += (y - drawn[1]) * share;
    }
    if (this.isFollowing && this.selected) {
      this.camera.x += (this.selected.drawn[0] - this.camera.x) * ease(6);
      this.camera.y += (this.selected.drawn[1] - this.camera.y) * ease(6);
    }
  }

  #paint() {
    const context = this.#canvas.getContext("2d", { alpha: false });
    context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.#inView = paint(context, this.#world, this);
  }
}
