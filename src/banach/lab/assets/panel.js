// One algorithm's card: its settings, its board, its error and its working.

import { drawChart, roundSpan } from "./chart.js";
import { byId, html, onWhole, showField, showSlider } from "./dom.js";
import { GraphBoard } from "./graph.js";
import { GridBoard } from "./grid.js";
import { counted, fixed, precise, whole } from "./numbers.js";
import { backupOf, updateOf } from "./working.js";

const ABOUT = {
  policy_evaluation: "Each sweep averages over what the policy does.",
  policy_iteration: "Evaluates its policy exactly, improves it, and repeats until nothing changes.",
  value_iteration: "Each sweep looks one step ahead in every state, and keeps the best action.",
};

export class Panel {
  node = byId("panel").content.firstElementChild.cloneNode(true);

  constructor(side, lab) {
    const { setup, state, playback, changed } = lab;
    Object.assign(this, { side, setup, state });
    this.node.ariaLabel = side ? "Second algorithm" : "First algorithm";
    this.board = new (setup.graph ? GraphBoard : GridBoard)(this.#part(".board"), lab);

    const groups = ["Plan with the model", "Learn from steps"].map((label) =>
      html("optgroup", { label }),
    );
    for (const [value, { title, learns }] of Object.entries(setup.algorithms)) {
      groups[+learns].append(html("option", { value }, title));
    }
    this.#part(".algorithm").append(...groups);
    const set = (fields) => changed(Object.assign(this.chosen, fields));
    const onInput = (selector, act) =>
      this.#part(selector).addEventListener("input", (event) => act(event.target));
    onInput(".algorithm", ({ value }) => set({ algorithm: value, step: 0, span: 0 }));
    onInput("[data-setting=policy]", ({ value }) => set({ policy: value }));
    onInput("[data-setting=step_size]", ({ value }) => set({ step_size: +value }));
    onInput("[data-setting=exploration]", ({ value }) => set({ exploration: +value }));
    onInput(".scrubber", ({ value }) => playback.seek(this.chosen, +value));
    onWhole(
      this.#part("[data-setting=seed] input"),
      () => this.chosen.seed,
      (seed) => set({ seed }),
    );
  }

  get chosen() {
    return this.state.panels[this.side];
  }

  showControls() {
    const { chosen } = this;
    const { settings } = this.setup.algorithms[chosen.algorithm];
    this.node.hidden = this.side > 0 && !this.state.both;
    this.#part(".algorithm").value = chosen.algorithm;
    this.#say(".about", ABOUT[chosen.algorithm] ?? "");
    for (const label of this.node.querySelectorAll("[data-setting]")) {
      const { setting } = label.dataset;
      const input = label.querySelector("input, select");
      label.hidden = !settings.includes(setting);
      if (input.type === "range") showSlider(input, chosen[setting], fixed(chosen[setting], 2));
      else showField(input, chosen[setting]);
    }
    const exploring =
      chosen.algorithm === "reinforce" ? ["Entropy bonus"] : ["Exploration ", html("i", {}, "ε")];
    this.#part("[data-setting=exploration] span").replaceChildren(...exploring);
  }

  /** `view` is null where there is nothing to show but the board. */
  draw(view) {
    if (this.node.hidden) return;
    this.node.classList.toggle("blank", !view);
    this.board.draw(view);
    if (!view) return;
    const { panel, scene } = view;
    const asked = scene.panels[this.side];
    const kind = this.setup.algorithms[asked.algorithm];
    const position = positionOf(panel, kind);
    this.#say(".position", position);
    this.#say(".badge", badgeOf(panel));
    this.#part(".badge").classList.toggle("settled", panel.settled);
    const noticeable = (amount) =>
      amount > 1e-9 * panel.size ? precise(amount, amount < 0.01 ? 2 : 3) : "0";
    this.#say(".error", noticeable(panel.error));
    this.#say(".loss", panel.loss === null ? "–" : noticeable(panel.loss));
    this.#say(".start", precise(panel.start));
    this.#say(".true-start-name", panel.loss === null ? "Exact at start" : "Best at start");
    this.#say(".true-start", precise(panel.true_start));
    this.#part(".backup").replaceChildren(...backupOf(view, this.board, kind));
    this.#part(".update").replaceChildren(...updateOf(view, this.board, asked));

    const span = Math.min(Math.max(asked.span, roundSpan(panel.step)), panel.limit);
    if (asked.algorithm === this.chosen.algorithm && asked.span === this.chosen.span)
      this.chosen.span = span;
    drawChart(this.#part(".chart"), panel, span, view.decades, kind.unit);
    const scrubber = this.#part(".scrubber");
    scrubber.max = span;
    showSlider(scrubber, panel.behind ? panel.step : this.chosen.step, position);
  }

  #part(selector) {
    return this.node.querySelector(selector);
  }

  #say(selector, text) {
    this.#part(selector).textContent = text;
  }
}

function positionOf({ step, round, changed, episodes }, { unit }) {
  if (unit === "sweep") return `Sweep ${whole(step)}`;
  if (unit === "step") return `Step ${whole(step)} · ${counted(episodes, "episode")}`;
  if (!round) return "The random policy";
  if (changed === undefined) return `Round ${round} · evaluated`;
  return `Round ${round} · ${changed ? `improved ${counted(changed, "state")}` : "no change"}`;
}

function badgeOf({ behind, settled, step, limit }) {
  if (settled) return "Converged";
  if (behind) return "Catching up";
  return step === limit ? "Limit" : "";
}
