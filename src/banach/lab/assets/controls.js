// The controls outside the panels.

import { byId, html, onWhole, showField, showSlider } from "./dom.js";
import { compact, counted, fixed, precise } from "./numbers.js";
import { RATES } from "./playback.js";
import { shownPanels } from "./state.js";

const MEANINGS = {
  values: "What each state is worth, with the policy’s choice.",
  q: "What each action is worth, in each state.",
  error: "How far each value is from the exact one.",
  occupancy: "Discounted visits from the start, under the policy shown.",
  empowerment: "Bits of control over where you end up, within",
};

const on = (id, type, act) => byId(id).addEventListener(type, (event) => act(event.target));
const radios = (name) => document.getElementsByName(name);

export function connectControls({ setup, state, drawing, playback, changed }) {
  const set = (fields) => changed(Object.assign(state, fields));
  on("restart", "click", () => playback.restart());
  on("back", "click", () => playback.move(-1));
  on("play", "click", () => playback.toggle());
  on("forward", "click", () => playback.move(1));
  on("end", "click", () => playback.finish());
  on("speed", "input", ({ value }) => changed((playback.speed = +value)));
  on("both", "input", ({ checked }) => set({ both: checked }));
  on("discount", "input", ({ value }) => set({ discount: +value }));
  on("lookahead", "input", ({ value }) => set({ lookahead: +value }));
  for (const radio of radios("layer"))
    radio.addEventListener("input", () => set({ layer: radio.value }));

  const shortcuts = {
    j: () => playback.move(-1),
    k: () => playback.toggle(),
    l: () => playback.move(1),
  };
  addEventListener("keydown", (event) => {
    if (event.altKey || event.target.matches("select, [type=number]")) return;
    const key = event.key.toLowerCase();
    if (event.ctrlKey || event.metaKey) {
      if (key === "z" && !event.shiftKey) drawing.undo();
    } else if (Object.hasOwn(shortcuts, key)) {
      shortcuts[key]();
    }
  });

  document.body.classList.add(setup.graph ? "graph" : "grid");
  if (setup.graph) {
    const { name, names } = setup.graph;
    byId("model").append(
      html("strong", {}, name),
      html("span", {}, counted(names.length, "state")),
    );
  } else {
    connectGrid(setup, state, drawing, changed);
  }
}

function connectGrid({ presets, most_side }, state, drawing, changed) {
  const options = Object.keys(presets).map((name) => html("option", {}, name));
  byId("preset").append(...options, html("option", { value: "", hidden: "" }, "Your own"));
  on("preset", "input", ({ value }) => value && drawing.replace(presets[value]));
  on("undo", "click", () => drawing.undo());
  for (const id of ["slip", "step_reward"])
    on(id, "input", ({ value }) => changed((state.grid[id] = +value)));
  const rows = () => state.grid.layout.length;
  byId("rows").max = byId("columns").max = most_side;
  onWhole(byId("rows"), rows, (count) => drawing.resize(count, drawing.columns));
  onWhole(
    byId("columns"),
    () => drawing.columns,
    (count) => drawing.resize(rows(), count),
  );
  for (const radio of radios("tool")) {
    radio.checked = radio.value === drawing.tool;
    radio.addEventListener("input", () => {
      drawing.tool = radio.value;
      document.body.classList.toggle("drawing", radio.value !== "");
    });
  }
}

export function showControls({ setup, state, drawing, playback }) {
  const { playing, speed } = playback;
  byId("play")
    .querySelector("use")
    .setAttribute("href", playing ? "#i-pause" : "#i-play");
  byId("play").querySelector("span").textContent = playing ? "Pause" : "Play";
  const units = new Set(
    shownPanels(state).map(({ algorithm }) => setup.algorithms[algorithm].unit),
  );
  const rate = (unit) =>
    `${compact(RATES[unit][speed])} ${unit}${RATES[unit][speed] > 1 ? "s" : ""}`;
  showSlider(byId("speed"), speed, `${[...units].map(rate).join(" or ")} a second`);
  byId("both").checked = state.both;
  showSlider(
    byId("discount"),
    state.discount,
    state.discount > 0.99 ? precise(state.discount) : fixed(state.discount, 2),
  );
  for (const radio of radios("layer")) radio.checked = radio.value === state.layer;
  byId("meaning").textContent = MEANINGS[state.layer];
  byId("lookahead").hidden = state.layer !== "empowerment";

  const { grid } = state;
  if (!grid) return;
  for (const id of ["slip", "step_reward"]) showSlider(byId(id), grid[id], fixed(grid[id], 2));
  showField(byId("rows"), grid.layout.length);
  showField(byId("columns"), drawing.columns);
  const preset = Object.entries(setup.presets).find(
    ([, { layout }]) => `${layout}` === `${grid.layout}`,
  );
  byId("preset").value = preset?.[0] ?? "";
  byId("undo").ariaDisabled = !drawing.canUndo;
}

export function showLegend({ scene, frame, scale }) {
  const [low, bar, high] = byId("legend").children;
  low.textContent = precise(scale.low, 2);
  high.textContent = precise(scale.high, 2);
  bar.style.background = `linear-gradient(to right, ${scale.colours})`;
  for (const option of byId("lookahead").options)
    option.disabled = +option.value > frame.most_lookahead;
  byId("lookahead").value = Math.min(scene.lookahead, frame.most_lookahead);
}
