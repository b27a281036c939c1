// The page's copy of the scene, kept up by the socket's messages.

import { gameTime, timeOfDay } from "./format.js";
import { Tiles } from "./tiles.js";

const EVENTS_KEPT = 40, LINES_KEPT = 30;
const MOST_SECONDS_AHEAD = 1.5, MOST_SECONDS_BEHIND = 0.3;

/**
 * It sends `ready`, `clock`, `setting`, `vessel`, `changed` (with a being) and `gone` (likewise).
 * A being's `state` is its base's. Its `entries` has the latest that is known of each layer, and of the base under null.
 */
export class World extends EventTarget {
  beings = new Map();
  things = new Map();
  /** Null if the scene has no map, as `day` is if it has no day. */
  tiles = null;
  day = null;
  factions = new Map();
  /** How far a being sees, in metres. */
  sight = 0;
  lines = [];
  name = "";
  game = null;
  rate = 20;
  tick = 0;
  clock = { paused: false, speed: 1, lockstep: false, behind: 0, trouble: null };
  faults = {};
  isLive = false;
  isReadOnly = true;
  /** The game's own loop ticks the scene, at a pace that nobody here knows. */
  isAttached = false;
  /** Goes up whenever the picture may have changed. */
  version = 0;
  #heardAt = 0;
  /** For an attached scene: the tick that was on show when the latest was heard, and the time to close the gap. */
  #catchUp = { from: 0, seconds: 1 };
  #unconfirmed = new Set();

  /** Whether the server's clock is running, so that later ticks can be predicted. */
  get isRunning() {
    return this.isLive && !this.isAttached && !(this.clock.paused || this.clock.lockstep || this.clock.trouble);
  }

  get mayWrite() {
    return this.isLive && !this.isReadOnly && !this.isAttached;
  }

  on(type, listener) {
    this.addEventListener(type, (event) => listener(event.detail));
  }

  named(name) {
    for (const being of this.beings.values()) if (being.name === name) return being;
    return null;
  }

  /** The tick that the server has probably reached, with its fraction. */
  tickNow() {
    if (this.isAttached) {
      // The loop may stop at any tick, so this trails the latest one and never passes it.
      const { from, seconds } = this.#catchUp;
      return from + (this.tick - from) * Math.min(1, (performance.now() - this.#heardAt) / 1000 / seconds);
    }
    if (!this.isRunning) return this.tick;
    const seconds = Math.min((performance.now() - this.#heardAt) / 1000, MOST_SECONDS_AHEAD);
    return this.tick + seconds * this.rate * this.clock.speed;
  }

  /** Where it is at a tick, and then the points of its journey that lie ahead. */
  wayOf({ position, journey, movedAt }, tick = this.tickNow()) {
    if (!journey) return [position];
    const ahead = [journey.to, ...(journey.corners ?? [])], stride = journey.speed / this.rate;
    let from = position, ticks = Math.max(0, tick - movedAt);
    while (ahead.length) {
      const dx = ahead[0][0] - from[0], dy = ahead[0][1] - from[1], length = Math.hypot(dx, dy) / stride;
      if (ticks < length) return [[from[0] + (dx * ticks) / length, from[1] + (dy * ticks) / length], ...ahead];
      // A leg begins only at a tick.
      [from, ticks] = [ahead.shift(), Math.max(0, ticks - Math.ceil(length))];
    }
    return [from];
  }

  positionOf(being, tick) {
    return this.wayOf(being, tick)[0];
  }

  /** For a scene with a day: the game's seconds since the midnight before it began. */
  secondAt(tick) {
    return this.day.start + Math.floor((tick * 86400) / this.day.ticks);
  }

  timeText(tick) {
    return this.day ? timeOfDay(this.secondAt(tick)) : gameTime(tick / this.rate);
  }

  /** The clock's settings are left to the socket, whose messages can't overtake each other. */
  takeStatus(status) {
    this.name = status.name;
    this.faults = status.faults ?? {};
    if (this.isLive && status.game === this.game) this.#hear(status.tick);
    else this.#takeClock(status);
    this.#send("clock");
  }

  disconnect() {
    this.isLive = false;
    this.version++;
    this.#send("clock");
  }

  take(message) {
    this.version++;
    if (message.type === "hello") this.#begin(message);
    if (message.tick !== undefined) this.#hear(message.tick);
    switch (message.type) {
      case "state":
        return this.#takeState(message);
      case "left":
        return message.beings.forEach((id) => this.#remove(id));
      case "events":
        return message.events.forEach((it) => this.#takeEvent(it, message.cursor));
      case "clock":
        this.#takeClock(message);
        return this.#send("clock");
    }
  }

  #send(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail }));
  }

  #hear(tick) {
    if (tick <= this.tick) return;
    const seconds = (performance.now() - this.#heardAt) / 1000;
    this.#catchUp = { from: this.tickNow(), seconds: Math.min(Math.max(seconds, 0.05), MOST_SECONDS_BEHIND) };
    this.tick = tick;
    this.#heardAt = performance.now();
  }

  #takeClock(message) {
    if (!this.isRunning && !this.isAttached) this.#heardAt = performance.now();
    for (const key of Object.keys(this.clock)) if (key in message) this.clock[key] = message[key];
  }

  #begin(hello) {
    if (hello.game !== this.game || hello.tick < this.tick) {
      [...this.beings.keys()].forEach((id) => this.#remove(id));
      this.lines = [];
    }
    Object.assign(this, { game: hello.game, rate: hello.tick_rate, tick: hello.tick });
    Object.assign(this, { isReadOnly: hello.read_only, isAttached: hello.attached });
    this.#takeSetting(hello);
    this.#catchUp.from = hello.tick;
    this.#takeClock(hello);
  }

  #takeSetting({ map, day }) {
    Object.assign(this, { tiles: map ? new Tiles(map) : null, day: day ?? null });
    this.#send("setting");
  }

  #takeState({ reset, more, beings, things, tick }) {
    if (reset) {
      this.#unconfirmed = new Set(this.beings.keys());
      this.things.clear();
    }
    for (const body of beings) {
      if (!body.position) continue;
      const being = this.beings.get(body.id) ?? { log: [], line: null };
      // Events may have been missed, and a state message tells only of the base.
      const since = tick - Math.round(body.elapsed * this.rate);
      being.entries = new Map([[null, { state: body.state, previous: null, since }]]);
      this.beings.set(body.id, Object.assign(being, body, { faction: body.faction, movedAt: tick }));
      this.#unconfirmed.delete(body.id);
    }
    for (const thing of things ?? []) this.things.set(thing.name, thing);
    if (more) return;
    this.#unconfirmed.forEach((id) => this.#remove(id));
    this.#unconfirmed.clear();
    if (this.isLive) return;
    this.isLive = true;
    this.#send("ready");
    this.#send("clock");
  }

  #remove(id) {
    const being = this.beings.get(id);
    if (!this.beings.delete(id)) return;
    if (being.player) {
      // It may have been purged, and the socket doesn't say.
      const isOthers = ({ name, to }) => name !== being.name && to !== being.name;
      this.lines = this.lines.filter(isOthers);
      for (const it of this.beings.values()) it.log = it.log.filter(isOthers);
    }
    this.#send("gone", being);
  }

  #takeEvent(event, cursor) {
    const being = this.beings.get(event.being);
    if (event.kind === "thing") return this.things.set(event.thing.name, event.thing);
    if (event.kind === "removed") return being ? this.#remove(being.id) : this.things.delete(event.name);
    if (event.kind === "setting") return this.#takeSetting(event);
    if (event.kind === "tile") return this.tiles.take(event);
    if (event.kind === "vessel") return this.#send("vessel", event.name);
    if (!being || event.kind === "cue") return;
    if (event.kind === "despawned") return this.#remove(being.id);
    if (event.kind === "moved") {
      const { position, journey, faction, tick } = event;
      return Object.assign(being, { position, journey, faction, movedAt: tick });
    }
    if (event.kind === "entered") {
      const { layer = null, state, previous, tick } = event;
      being.entries.set(layer, { state, previous, since: tick });
      if (layer === null) being.state = state;
    }
    this.#log(being, { ...event, cursor });
    const victim = event.kind === "hit" && this.named(event.to);
    if (victim) this.#log(victim, { ...event, kind: "struck", cursor });
    if (event.kind === "said") {
      being.line = { text: event.text, tick: event.tick, at: performance.now() };
      this.lines = [event, ...this.lines.slice(0, LINES_KEPT - 1)];
      const hearer = this.named(event.to);
      if (hearer && hearer !== being) this.#log(hearer, { ...event, kind: "heard", cursor });
    }
  }

  #log(being, entry) {
    if (being.log.push(entry) > EVENTS_KEPT) being.log.shift();
    this.#send("changed", being);
  }
}
