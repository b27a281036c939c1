// The live map: its frames, and the pointer. `paint.js` does the drawing.

import { Camera } from "./camera.js";
import { $ } from "./dom.js";
import { paint } from "./paint.js";

/** Pixels: how near a click must be, how far outside a shape a drag may begin, and how long a drag is at least. */
const REACH = 16, GRIP = 2, DRAG = 4;
/** Pixels that the legend covers, and that are left round a map. */
const LEGEND = 170, MAP_MARGIN = 16;
/** For how long frames go on after the last change, so that easing comes to rest. */
const SETTLE_MILLISECONDS = 2500;

function nearest(items, point, reach) {
  let found = null, least = reach;
  for (const item of items) {
    const distance = Math.hypot(item.point[0] - point[0], item.point[1] - point[1]);
    if (distance < least) [found, least] = [item, distance];
  }
  return found;
}

export class MapView {
  camera = new Camera();
  selected = null;
  hovered = null;
  /** A state to pick out from the others. */
  stressed = null;
  /** The thing under the pointer. */
  pointed = null;
  /** A `being` or a `thing` that is being dragged, with the `point` that it has got to. */
  dragged = null;
  isFollowing = false;
  #canvas = $("#map");
  #world;
  #editor;
  #inView = { bodies: [], things: [], radius: 0 };
  /** While the button is down: where the pointer last was, and what it took hold of. */
  #held = null;
  #tick = 0;
  #frameAt = 0;
  #changedAt = 0;
  #version = -1;

  constructor(world, select, editor) {
    this.#world = world;
    this.#editor = editor;
    this.#listen(select);
    new ResizeObserver(() => this.#resize()).observe(this.#canvas);
    this.#resize();
    requestAnimationFrame(this.#frame);
  }

  redraw() {
    this.#changedAt = performance.now();
  }

  fit() {
    const world = this.#world, { tiles } = world;
    const beings = [...world.beings.values()].map((it) => world.positionOf(it));
    const things = [...world.things.values()].filter((it) => !it.holder).map((it) => it.position);
    if (!tiles) this.camera.fit([...beings, ...things]);
    else {
      const corners = [[0, 0], [tiles.width * tiles.tile, tiles.height * tiles.tile]];
      this.camera.fit(corners, this.camera.width > 3 * LEGEND ? LEGEND : 0, MAP_MARGIN);
    }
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

  /** Ends a drag, or else the placing of things. Returns whether there was either. */
  cancel() {
    const wasEditing = this.dragged !== null || this.#editor.isArmed;
    if (this.dragged) this.#held = this.dragged = null;
    else this.#editor.arm(false);
    this.redraw();
    return wasEditing;
  }

  #resize() {
    const canvas = this.#canvas, { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(this.camera, { width, height });
    canvas.width = Math.round(width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.#paint();
  }

  #beingAt(point) {
    return nearest(this.#inView.bodies, point, REACH)?.being ?? null;
  }

  /** In a crowd nothing can be taken hold of, so that a drag still pans. */
  #itemAt(point) {
    const { bodies, things, radius, isRoomy } = this.#inView;
    if (!isRoomy) return null;
    return nearest(bodies, point, radius + GRIP) ?? nearest(things, point, radius + GRIP);
  }

  #listen(select) {
    const canvas = this.#canvas, pointOf = (event) => [event.offsetX, event.offsetY];
    canvas.onpointerdown = (event) => {
      if (event.button !== 0) return;
      const point = pointOf(event), item = this.#world.mayWrite && !this.#editor.isArmed && this.#itemAt(point);
      this.#held = { point, item, isDragging: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const point = pointOf(event), held = this.#held;
      if (held) {
        const dx = point[0] - held.point[0], dy = point[1] - held.point[1];
        held.isDragging ||= Math.hypot(dx, dy) > DRAG;
        if (!held.isDragging) return;
        if (held.item) this.dragged = { ...held.item, point };
        else this.camera.pan(dx, dy);
        this.follow(false);
        held.point = point;
      } else {
        this.pointed = this.#itemAt(point)?.thing ?? null;
        this.hovered = this.pointed ? null : this.#beingAt(point);
        canvas.classList.toggle("pointing", Boolean(this.hovered ?? this.pointed));
        this.redraw();
      }
    };
    canvas.onpointerup = (event) => {
      const point = pointOf(event), { camera, dragged } = this, isClick = this.#held?.isDragging === false;
      this.#held = this.dragged = null;
      this.redraw();
      if (dragged && camera.shows(point, 0)) this.#editor.move(dragged, camera.toPlane(point));
      else if (isClick && this.#editor.isArmed) this.#editor.place(camera.toPlane(point));
      else if (isClick) select(this.#beingAt(point));
    };
    canvas.onpointercancel = canvas.onpointerleave = () => {
      this.#held = this.dragged = this.hovered = this.pointed = null;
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
    const version = world.version + (world.tiles?.version ?? 0);
    if (world.isRunning || version !== this.#version) this.redraw();
    this.#version = version;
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
    this.#inView = paint(context, this.#world, this, this.#tick);
  }
}
