// Pause, step and speed, and the game's time.

import { request } from "./api.js";
import { $, html, setList, setText } from "./dom.js";
import { whole } from "./format.js";
import { attempt } from "./notices.js";

const SPEEDS = [0.25, 0.5, 1, 2, 4, 8, 16];

export function startTransport(world) {
  const set = (settings) => request("PATCH", "/clock", settings);
  const step = (ticks) => attempt(async () => {
    if (world.isRunning) await set({ paused: true });
    await request("POST", "/step", { ticks });
  });
  $("#pause").onclick = () => attempt(() => set({ paused: !world.clock.paused }));
  $("#step").onclick = () => step(1);
  $("#step-second").onclick = () => step(world.rate);
  $("#speed").onchange = ({ target }) => attempt(() => set({ speed: Number(target.value) }));

  world.on("clock", () => {
    const { paused, speed, lockstep } = world.clock;
    setText($("#pause"), lockstep ? "Lockstep" : paused ? "Resume" : "Pause");
    $("#pause").classList.toggle("primary", paused && !lockstep);
    $("#pause").disabled = $("#speed").disabled = lockstep;
    const speeds = [...new Set([...SPEEDS, speed])].sort((a, b) => a - b);
    setList($("#speed"), speeds, (it) => html("option", { value: it }, `${it}×`));
    if ($("#speed").value !== String(speed)) $("#speed").value = speed;
  });
  setInterval(() => {
    const tick = Math.floor(world.tickNow());
    setText($("#time"), world.timeText(tick));
    $("#day").hidden = !world.day;
    if (world.day) setText($("#day"), `day ${whole(1 + Math.floor(world.secondAt(tick) / 86400))}`);
    setText($("#tick"), `tick ${whole(tick)}`);
  }, 100);
}
