// The learner on a board: where it is, and the way it came.

import { svg } from "./dom.js";

export class Agent {
  // Apart, so that a board can put its numbers between them.
  trail = svg("g", { class: "trail" });
  dot = svg("circle", { class: "agent" });
  #step = 0;

  hide(hidden = true) {
    for (const part of [this.trail, this.dot]) part.toggleAttribute("hidden", hidden);
  }

  /** `pointOf(state)` gives [x, y]. A board that is busy enough goes without the trail. */
  draw(view, pointOf, radius, trailing = true) {
    const { moves, step } = view.panel;
    const [first, ...others] = view.frame.starts;
    const state =
      moves && (moves.at(-1)?.next_state ?? (step || others.length ? undefined : first));
    const shown = state !== undefined && view.scene.layer !== "empowerment";
    this.hide(!shown);
    if (!shown) return;
    const lines = (trailing ? moves : []).map((move, k) => ({
      d: `M${pointOf(move.state)}L${pointOf(move.next_state)}`,
      opacity: (0.75 * (k + 1)) / moves.length,
      "stroke-width": radius * 0.5,
    }));
    this.trail.replaceChildren(...lines.map((line) => svg("path", line)));
    // It glides for a single step. A jump would glide through walls.
    const walked = moves.length < 2 || moves.at(-2).next_state === moves.at(-1).state;
    this.dot.classList.toggle("gliding", Math.abs(step - this.#step) === 1 && walked);
    this.#step = step;
    const [x, y] = pointOf(state);
    this.dot.style.transform = `translate(${x}px, ${y}px)`;
    this.dot.setAttribute("r", radius);
    this.dot.dataset.place = view.frame.places[state];
  }
}
