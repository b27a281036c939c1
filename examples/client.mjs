// A client of `enliven serve`, written from docs/protocol.md, with no dependencies.
//
//   enliven serve --lockstep
//   node --experimental-websocket examples/client.mjs http://127.0.0.1:8000
//
// Node 22 and later need no flag. A token is taken from ENLIVEN_TOKEN.

import { randomBytes } from "node:crypto";

const HEADER = 32;
const ROW = 24;
const FRAME = { proposals: 1, verdicts: 129, events: 130, state: 131, needs: 132 };
const OUTCOMES = ["accepted", "redirected", "queued", "rejected"];
const REASONS = [
  "unknown_being", "unknown_state", "overruled", "not_allowed", "busy", "cooldown", "precondition",
  "wrong_state", "blocked",
];
const KINDS = {
  0: "entered", 1: "cue", 2: "dropped", 3: "despawned", 4: "need",
  9: "effect_started", 10: "effect_renewed", 11: "effect_ended",
};
/** The JSON field for what a packed event has in `cue`, where that isn't `cue`. */
const NAMED = { 0: "layer", 2: "layer", 9: "effect", 10: "effect", 11: "effect" };

/** Packs `[{being, state}]`, where both are numbers. */
function packProposals(id, key, proposals) {
  const count = proposals.length;
  const frame = Buffer.alloc(HEADER + 10 * count);
  frame.writeUInt8(1, 0);
  frame.writeUInt8(FRAME.proposals, 1);
  frame.writeUInt32LE(id, 4);
  frame.writeUInt32LE(count, 8);
  frame.write(key, 16, "hex");
  proposals.forEach(({ being, state }, row) => {
    frame.writeBigInt64LE(BigInt(being), HEADER + 8 * row);
    frame.writeInt16LE(state, HEADER + 8 * count + 2 * row);
  });
  return frame;
}

/** Gives a packed frame the shape of its JSON message, with the fields that this client uses. */
function unpack(frame, { states, cues }) {
  const long = (at) => Number(frame.readBigInt64LE(at));
  const flags = frame.readUInt16LE(2);
  const count = frame.readUInt32LE(8);
  const head = { id: frame.readUInt32LE(4), tick: long(16), cursor: long(24) };
  const each = (start, size, read) =>
    Array.from({ length: count }, (_, row) => read(start + size * row));
  switch (frame.readUInt8(1)) {
    case FRAME.verdicts: {
      const verdicts = each(HEADER + 4 * count, 1, (at) => ({
        outcome: OUTCOMES[frame.readInt8(at)],
        reason: REASONS[frame.readInt8(at + count)] ?? null,
      }));
      return { ...head, type: "verdicts", verdicts };
    }
    case FRAME.events: {
      const events = each(HEADER, ROW, (at) => ({
        tick: long(at),
        being: long(at + 8),
        state: states[frame.readInt16LE(at + 16)],
        [NAMED[frame.readInt8(at + 22)] ?? "cue"]: cues[frame.readInt16LE(at + 20)],
        kind: KINDS[frame.readInt8(at + 22)],
      }));
      return { ...head, type: "events", events };
    }
    case FRAME.state: {
      const beings = each(HEADER, ROW, (at) => ({
        id: long(at),
        name: null,
        state: states[frame.readInt16LE(at + 16)],
      }));
      return { ...head, type: "state", reset: flags & 1, more: flags & 2, beings };
    }
    case FRAME.needs: {
      const end = HEADER + 16 * count;
      const [min, max] = [frame.readDoubleLE(end), frame.readDoubleLE(end + 8)];
      const beings = each(HEADER, 8, long);
      const values = each(HEADER + 8 * count, 8, (at) => frame.readDoubleLE(at));
      return { type: "needs", need: frame.toString("utf8", end + 16), min, max, beings, values };
    }
    default:
      return { type: "unknown" };
  }
}

class Client {
  /** Each being's `name`, base `state` and watched `needs`, by id. */
  beings = new Map();
  onEvent = () => {};
  #url;
  #socket;
  #names;
  #game;
  #subscription;
  /** The `game` and `cursor` to resume from, or nothing while a state is only partly here. */
  #place = {};
  #lastId = 0;
  #unanswered = new Map();

  constructor(url) {
    this.#url = new URL("/v1/socket", url.replace(/^http/, "ws"));
  }

  /** Connects, or connects again and catches up. Says whether it resumed from its cursor. */
  async connect() {
    const token = process.env.ENLIVEN_TOKEN;
    const bearer = token ? [`bearer.${Buffer.from(token).toString("base64url")}`] : [];
    const socket = (this.#socket = new WebSocket(this.#url, ["enliven.v1", ...bearer]));
    socket.binaryType = "arraybuffer";
    await new Promise((greeted, failed) => {
      socket.onerror = () => failed(new Error(`Can't connect to ${this.#url}`));
      socket.onmessage = ({ data }) => {
        if (socket !== this.#socket) return;
        const isText = typeof data === "string";
        this.#handle(isText ? JSON.parse(data) : unpack(Buffer.from(data), this.#names));
        greeted();
      };
    });
    const lost = [...this.#unanswered.values()];
    const wanted = this.#subscription;
    const subscribed = wanted && this.request("subscribe", { ...wanted, ...this.#place });
    for (const { message } of lost) socket.send(message);
    return (await subscribed)?.resumed ?? false;
  }

  /** Requests that are unanswered by now are repeated at the next `connect`. */
  close() {
    this.#socket.close();
    this.#socket = null;
  }

  subscribe(subscription) {
    this.#subscription = subscription;
    return this.request("subscribe", subscription);
  }

  request(type, fields) {
    return this.#send((id, key) => JSON.stringify({ type, id, key, ...fields }));
  }

  proposePacked(proposals) {
    const { states } = this.#names;
    const coded = proposals.map(({ being, state }) => ({ being, state: states.indexOf(state) }));
    return this.#send((id, key) => packProposals(id, key, coded));
  }

  #send(encode) {
    const id = ++this.#lastId;
    // With a key, a request can be repeated after a lost connection and is still made once.
    const message = encode(id, randomBytes(16).toString("hex"));
    this.#socket.send(message);
    return new Promise((resolve, reject) => this.#unanswered.set(id, { message, resolve, reject }));
  }

  #answer(id) {
    const request = this.#unanswered.get(id);
    this.#unanswered.delete(id);
    return request;
  }

  #handle(message) {
    switch (message.type) {
      case "hello":
        this.#game = message.game;
        this.#names = message;
        break;
      case "names":
        this.#names = message;
        break;
      case "state":
        if (message.reset) {
          this.beings.clear();
          this.#place = {};
        }
        for (const { id, name, state } of message.beings) {
          this.beings.set(id, { name, state, needs: {} });
        }
        if (!message.more) this.#place = { game: this.#game, cursor: message.cursor };
        break;
      case "events":
        for (const event of message.events) {
          const being = this.beings.get(event.being);
          if (being && event.kind === "entered" && !event.layer) being.state = event.state;
          this.onEvent(event);
          if (event.kind === "despawned") this.beings.delete(event.being);
        }
        this.#place = { game: this.#game, cursor: message.cursor };
        break;
      case "needs":
        message.beings.forEach((id, row) => {
          const { need, min, max, values } = message;
          const being = this.beings.get(id);
          if (being) being.needs[need] = { value: values[row], min, max };
        });
        break;
      case "verdicts":
        this.#answer(message.id).resolve(message.verdicts);
        break;
      case "done":
        this.#answer(message.id).resolve(message.result);
        break;
      case "error":
        this.#answer(message.id)?.reject(new Error(`${message.error}: ${message.message}`));
        break;
    }
  }
}

const url = process.argv[2] ?? "http://127.0.0.1:8000";
const [game, watcher] = [new Client(url), new Client(url)];
await Promise.all([game.connect(), watcher.connect()]);

const name = "ada";
await game.request("spawn", { vessel: "humanoid", name });
const { ids } = await game.request("spawn_many", { vessel: "humanoid", count: 3 });
await watcher.subscribe({ beings: [name, ...ids], format: "packed" });
const who = (id) => (ids.includes(id) ? `extra ${ids.indexOf(id)}` : "ada");
const census = () =>
  [...watcher.beings].map(([id, { state }]) => `${who(id)} ${state}`).sort().join(", ");
const outcomes = (verdicts) => verdicts.map(({ outcome, reason }) => reason ?? outcome).join(", ");
watcher.onEvent = ({ being, kind, state, cue }) => {
  if (kind === "entered" || kind === "cue") console.log(`  ${who(being)} ${kind} ${cue ?? state}`);
};
console.log(`subscribed: ${census()}`);

console.log("the watcher drops out");
watcher.close();
const json = await game.request("propose", { proposals: [{ being: name, state: "attack" }] });
console.log(`as JSON: ${outcomes(json)}`);
const wishes = ["sit", "land", "fly"];
const packed = await game.proposePacked(ids.map((being, row) => ({ being, state: wishes[row] })));
console.log(`packed: ${outcomes(packed)}`);
await game.request("step", { ticks: 40 });

console.log("the watcher comes back");
console.log(`resumed: ${await watcher.connect()}`);
console.log(`now: ${census()}`);

// A person waves with a layer, so it goes on walking. Its health is watched, as for a bar.
const { id: cy } = await game.request("spawn", { vessel: "person", name: "cy" });
await game.subscribe({ beings: [cy], needs: ["health"], format: "packed" });
game.onEvent = ({ layer, state }) => console.log(`  cy's ${layer ?? "base"} entered ${state}`);
const moves = ["walk", "wave"].map((state) => ({ being: cy, state }));
await game.proposePacked(moves);
await game.request("change_needs", { beings: [cy], need: "health", values: -30 });
const { state, needs } = game.beings.get(cy);
console.log(`cy: ${state}, health ${needs.health.value} of ${needs.health.max}`);
game.onEvent = () => {};

// Whether or not this gets through before the connection goes, it is made exactly once.
const spawning = game.request("spawn", { vessel: "humanoid", name: "bea" });
game.close();
await game.connect();
console.log(`spawned across a lost connection: ${(await spawning).name}`);

for (const being of [name, "bea", "cy"]) await game.request("despawn", { being });
await game.request("despawn_many", { ids });
game.close();
watcher.close();
