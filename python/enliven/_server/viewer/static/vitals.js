// A being's needs as sliders, and its flags as boxes to tick.

import { $, html, setList, setText } from "./dom.js";

function needRow(name, change) {
  const slider = html("input", {
    type: "range",
    min: 0,
    max: 100,
    "aria-label": name,
    oninput: () => setLevel(slider.parentNode, slider.valueAsNumber),
    onchange: () => change({ needs: { [name]: slider.valueAsNumber } }),
  });
  return html("div", { class: "need" }, html("span", { title: name }, name), slider, html("b"));
}

function flagRow(name, change) {
  const onchange = ({ target }) => change({ flags: { [name]: target.checked } });
  return html("label", { class: "flag" }, html("input", { type: "checkbox", onchange }), name);
}

function setLevel(row, level) {
  $("input", row).value = level;
  row.style.setProperty("--share", `${level}%`);
  setText($("b", row), level.toFixed(0));
}

/** `urgencies` gives, by need, the levels `above` and `below` at which it is urgent. */
export function showVitals({ needs, flags }, urgencies, change) {
  const panel = $("#vitals");
  const rows = [...Object.keys(needs).map((it) => ["need", it]), ...Object.keys(flags).map((it) => ["flag", it])];
  setList(panel, rows, ([kind, name]) => (kind === "need" ? needRow : flagRow)(name, change));
  rows.forEach(([kind, name], index) => {
    const row = panel.children[index];
    if (row.matches(":active")) return;
    if (kind === "flag") {
      $("input", row).checked = flags[name];
    } else {
      const { above, below } = urgencies[name] ?? {};
      setLevel(row, needs[name]);
      row.classList.toggle("urgent", needs[name] >= (above ?? Infinity) || needs[name] <= (below ?? -1));
    }
  });
}
