// Speaks to a being through a player of the page's own, who is put beside it.

import { beingPath, get, request } from "./api.js";
import { $ } from "./dom.js";
import { attempt, flash } from "./notices.js";

const VISITOR = "Visitor", METRES_AWAY = 1;

/** The first such name that none of the game's own beings or things has. */
function visitorName(world) {
  for (let number = 1; ; number++) {
    const name = number === 1 ? VISITOR : `${VISITOR} ${number}`;
    if (!world.things.has(name) && (world.named(name)?.player ?? true)) return name;
  }
}

async function say(world, being, content) {
  const name = visitorName(world), { mind, position: [x, y, ...z] } = await get(beingPath(being.name));
  const position = [x + METRES_AWAY, y, ...z];
  if (being.name === name) return { accepted: false, message: "This is you: choose another being." };
  const spawn = () => request("POST", "/beings", { vessel: "humanoid", name, position, player: true });
  const call = (skill, rest) =>
    request("POST", beingPath(name, "/calls"), { name: skill, arguments: { targetId: being.name, ...rest } });
  async function speak() {
    // The utility mind only answers in a conversation. A model needs none, and would be asked twice.
    if (mind?.kind === "utility") await call("engage");
    return call("communicate", { content });
  }
  await (world.named(name) ? request("PATCH", beingPath(name), { position }) : spawn());
  const result = await speak();
  if (result.reason !== "not_allowed") return result;
  // Left standing, it has fallen asleep or met the wolf. Memories of it go by its name.
  await request("DELETE", beingPath(name));
  await spawn();
  return speak();
}

export function startTalking(world, selected) {
  const input = $("#talk input");
  $("#talk").onsubmit = (event) => {
    event.preventDefault();
    const being = selected(), words = input.value;
    attempt(async () => {
      const result = await say(world, being, words);
      if (!result.accepted) return flash("talk", "warn", result.message);
      if (input.value === words) input.value = "";
      if (result.result?.heard === false) flash("talk", "warn", `${being.name} didn't hear you.`);
    });
  };
  $("#leave").onclick = () => attempt(() => request("DELETE", beingPath(visitorName(world))));
  world.on("clock", () => ($("#leave").hidden = !world.named(visitorName(world))));
}
