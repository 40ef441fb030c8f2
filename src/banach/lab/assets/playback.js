// Moves each panel's step. The server says where a panel has really got to.

import { clamp } from "./dom.js";
import { shownPanels } from "./state.js";

/** A second's worth at each speed, by what a step is. */
export const RATES = {
  sweep: [1, 3, 10, 30, 120],
  "half-round": [1, 2, 3, 5, 10],
  step: [2, 10, 200, 5000, 100_000],
};

export class Playback {
  playing = false;
  speed = 2;
  /** The latest frame of each panel, while it is of that panel's algorithm. */
  frames = [];
  #owed = [0, 0];
  #tick = 0;

  constructor(state, setup, changed) {
    Object.assign(this, { state, setup, changed });
  }

  toggle() {
    this.#stop(!this.playing);
    if (this.playing && this.#allEnded()) this.#each(() => 0);
    this.#each((panel, frame) => (frame?.behind ? frame.step : panel.step));
    if (this.playing) this.#schedule(performance.now());
    this.changed();
  }

  move(by) {
    this.#stop();
    this.#each((panel, frame) => {
      const limit = frame?.limit ?? this.setup.most_steps;
      if (by > 0 && panel.step >= limit) return panel.step;
      return clamp((frame?.behind ? frame.step : Math.min(panel.step, limit)) + by, 0, limit);
    });
    this.changed();
  }

  restart() {
    this.#stop();
    this.#each(() => 0);
    for (const panel of this.state.panels) panel.span = 0;
    this.changed();
  }

  finish() {
    this.#stop();
    this.#each(() => this.setup.most_steps);
    this.changed();
  }

  seek(panel, step) {
    this.#stop();
    panel.step = step;
    this.changed();
  }

  /** Take in the answer to a scene. A planner that has settled is kept at its end through edits. */
  note(scene, frames) {
    this.frames = this.state.panels.map((panel, side) => {
      const asked = scene.panels[side];
      const frame = asked?.algorithm === panel.algorithm ? frames[side] : undefined;
      if (frame?.settled && panel.step >= frame.step) panel.step = this.setup.most_steps;
      return frame;
    });
    if (this.playing && this.#allEnded()) this.#stop();
  }

  #allEnded() {
    return shownPanels(this.state).every(({ step }, side) => {
      const frame = this.frames[side];
      return frame && Math.min(step, frame.step) >= frame.limit;
    });
  }

  #stop(playing = false) {
    this.playing = playing;
    cancelAnimationFrame(this.#tick);
  }

  #each(stepOf) {
    shownPanels(this.state).forEach((panel, side) => {
      panel.step = Math.min(stepOf(panel, this.frames[side], side), this.setup.most_steps);
    });
  }

  #schedule(then) {
    this.#tick = requestAnimationFrame((now) => {
      const seconds = clamp(now - then, 0, 100) / 1000;
      let moved = false;
      this.#each((panel, frame, side) => {
        if (frame && (frame.behind || panel.step >= frame.limit)) return panel.step;
        const rate = RATES[this.setup.algorithms[panel.algorithm].unit][this.speed];
        const due = Math.floor((this.#owed[side] += rate * seconds));
        this.#owed[side] -= due;
        moved ||= due > 0;
        return panel.step + due;
      });
      this.#schedule(now);
      if (moved) this.changed();
    });
  }
}
