// The true error against the step, on a logarithmic scale.

import { svg } from "./dom.js";
import { compact, precise } from "./numbers.js";

// The sides match the travel of the slider below.
const MARGIN = { left: 42, right: 8, top: 7, bottom: 16 };
const MOST_DECADES = 7;

/** The first of 10, 20, 50, 100… that holds a step. */
export function roundSpan(step) {
  const decade = 10 ** Math.floor(Math.log10(Math.max(step, 10)));
  return [1, 2, 5, 10].map((times) => times * decade).find((span) => span >= step);
}

/** The powers of ten that hold some panels' errors, so that their charts can be compared. */
export function decadesOf(panels) {
  const errors = panels.flatMap(({ curve, error }) => [error, ...curve.map((point) => point[1])]);
  const high = Math.ceil(Math.log10(Math.max(...errors) || 1));
  const least = Math.max(Math.floor(Math.log10(Math.min(...errors))), high - MOST_DECADES);
  return [Math.min(least, high - 1), high];
}

export function drawChart(node, panel, span, [low, high], unit) {
  const { width, height } = node.getBoundingClientRect();
  const [left, right] = [MARGIN.left, width - MARGIN.right];
  const [top, bottom] = [MARGIN.top, height - MARGIN.bottom];
  const x = (step) => left + ((right - left) * step) / span;
  const y = (power) => bottom - ((bottom - top) * (Math.max(power, low) - low)) / (high - low);
  const point = ([step, error]) => [x(step), y(Math.log10(error))];
  const line = (kind, points) => svg("path", { class: kind, d: `M${points.map(point).join("L")}` });
  const label = (text, at, level, anchor) =>
    svg("text", { x: at, y: level, "text-anchor": anchor }, text);

  const rules = [];
  for (let power = high; power >= low; power -= Math.ceil((high - low) / 3)) {
    const words = power < -3 || power > 14 ? `1e${precise(power)}` : compact(10 ** power);
    rules.push(svg("path", { class: "rule", d: `M${left},${y(power)}H${right}` }));
    rules.push(label(words, left - 6, y(power), "end"));
  }
  const now = [panel.step, panel.error];
  const [cx, cy] = point(now);
  node.replaceChildren(
    ...rules,
    label("0", left, height - 5, "start"),
    label(`True error by ${unit}`, (left + right) / 2, height - 5, "middle"),
    label(compact(span), right, height - 5, "end"),
    line("later", [now, ...panel.curve.filter(([step]) => step > panel.step && step <= span)]),
    line("so-far", [...panel.curve.filter(([step]) => step < panel.step), now]),
    svg("circle", { cx, cy, r: 3.5 }),
  );
}
