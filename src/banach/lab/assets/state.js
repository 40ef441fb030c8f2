// What the user has chosen, as a request and as an address that can be bookmarked.

import { clamp } from "./dom.js";

const LAYERS = ["values", "q", "error", "occupancy", "empowerment"];

function firstState(setup) {
  const panel = { policy: "random", step_size: 0.2, exploration: 0.2, seed: 0, span: 0 };
  return {
    grid: setup.graph ? null : structuredClone(Object.values(setup.presets)[0]),
    discount: setup.discount,
    layer: "values",
    lookahead: 2,
    selected: setup.graph ? 0 : 21,
    both: true,
    panels: [
      { ...panel, algorithm: "value_iteration", step: 8 },
      { ...panel, algorithm: "q_learning", step: 1500 },
    ],
  };
}

export const shownPanels = (state) => state.panels.slice(0, state.both ? 2 : 1);

export function sceneOf(state) {
  const { both, ...scene } = state;
  return structuredClone({ ...scene, panels: shownPanels(state) });
}

export function toAddress(state) {
  const { grid, discount, layer, lookahead, selected } = state;
  const world = grid && { ...grid, layout: grid.layout.join("/") };
  const fields = new URLSearchParams({ ...world, discount, layer, lookahead, selected });
  for (const { algorithm, policy, step_size, exploration, seed, step } of shownPanels(state)) {
    fields.append("panel", [algorithm, policy, step_size, exploration, seed, step].join("~"));
  }
  return `#${fields}`.replaceAll("%2F", "/").replaceAll("%7E", "~");
}

/** Whatever an address lacks, or has wrong, stays as in a new page. */
export function fromAddress(address, setup) {
  const state = firstState(setup);
  const fields = new URLSearchParams(address.slice(1));
  const number = (text, low, high, usual) =>
    text && Number.isFinite(+text) ? clamp(+text, low, high) : usual;
  const whole = (...given) => Math.round(number(...given));
  const choice = (text, choices, usual) => (choices.includes(text) ? text : usual);

  if (state.grid) {
    const rows = (fields.get("layout") ?? "").split("/");
    const sound = (row) => /^[.#SGX]+$/.test(row) && row.length === rows[0].length;
    if (rows.every(sound) && Math.max(rows.length, rows[0].length) <= setup.most_side) {
      state.grid.layout = rows;
    }
    state.grid.slip = number(fields.get("slip"), 0, 1, state.grid.slip);
    state.grid.step_reward = number(fields.get("step_reward"), -1, 1, state.grid.step_reward);
  }
  const places = setup.graph?.names.length ?? state.grid.layout.join("").length;
  state.selected = Math.min(whole(fields.get("selected"), 0, places, state.selected), places - 1);
  state.discount = number(fields.get("discount"), 0, setup.most_discount, state.discount);
  state.layer = choice(fields.get("layer"), LAYERS, state.layer);
  state.lookahead = whole(fields.get("lookahead"), 1, 3, state.lookahead);
  state.both = fields.getAll("panel").length !== 1;
  fields
    .getAll("panel")
    .slice(0, 2)
    .forEach((text, side) => {
      const [algorithm, policy, stepSize, exploration, seed, step] = text.split("~");
      const panel = state.panels[side];
      panel.algorithm = choice(algorithm, Object.keys(setup.algorithms), panel.algorithm);
      panel.policy = choice(policy, ["random", "optimal"], panel.policy);
      panel.step_size = number(stepSize, 0.01, 1, panel.step_size);
      panel.exploration = number(exploration, 0, 1, panel.exploration);
      panel.seed = whole(seed, 0, 999_999, panel.seed);
      panel.step = whole(step, 0, setup.most_steps, 0);
    });
  return state;
}
