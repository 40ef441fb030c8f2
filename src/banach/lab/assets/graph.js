// The user's own model: a node for each state, with the policy's transitions drawn strongly.

import { Agent } from "./agent.js";
import { clamp, svg } from "./dom.js";
import { brief, precise } from "./numbers.js";

const KEYS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const MOST_FAINT_EDGES = 400;
const LEAST_FLOW = 0.02;

// Distances between neighbours, in pixels.
const WIDEST = 210;
const FITS_A_NAME = 62;

export class GraphBoard {
  #drawn = svg("g");
  #agent = new Agent();
  #points = [];
  #gap = 0;
  #radius = 0;

  constructor(node, { state, setup, select }) {
    Object.assign(this, { node, state, graph: setup.graph });
    const count = this.graph.names.length;
    node.append(svg("svg", { "aria-hidden": true }, this.#drawn, this.#agent.node));
    node.ariaLabel = "Graph. The arrow keys go from state to state.";
    node.addEventListener("pointerdown", ({ clientX, clientY }) => {
      const { left, top } = node.getBoundingClientRect();
      const far = this.#points.map(([x, y]) => Math.hypot(clientX - left - x, clientY - top - y));
      if (far.length) select(far.indexOf(Math.min(...far)));
    });
    node.addEventListener("keydown", (event) => {
      if (!KEYS[event.key] || event.altKey || event.metaKey) return;
      event.preventDefault();
      select((state.selected + KEYS[event.key] + count) % count);
    });
  }

  nameOf(place) {
    return this.graph.names[place];
  }

  excuse() {
    return "";
  }

  draw(view) {
    this.#agent.node.toggleAttribute("hidden", !view);
    if (!view) return this.#drawn.replaceChildren();
    this.#fit();
    const { edges, names } = this.graph;
    const [faint, strong] = [[], []];
    edges.forEach(([from, to], k) => {
      const flow = view.panel.flows[k];
      if (flow >= LEAST_FLOW) strong.push(this.#edge(from, to, flow));
      else if (edges.length <= MOST_FAINT_EDGES) faint.push(this.#edge(from, to, 0));
    });
    const nodes = names.map((_, state) => this.#node(view, state));
    this.#drawn.replaceChildren(...faint, ...strong, ...nodes);
    const beside = (state) => this.#towards(state, -Math.PI / 5, this.#radius);
    this.#agent.draw(view, beside, Math.max(this.#radius * 0.3, 4.5), false);
  }

  #fit() {
    const { points } = this.graph;
    const width = this.node.parentElement.clientWidth;
    const spans = [0, 1].map((axis) => Math.max(...points.map((point) => point[axis])));
    const [across, down] = [width, innerHeight * 0.62].map((room, k) => room / (spans[k] + 1));
    const stretch = [Math.min(across, 1.6 * down, WIDEST), Math.min(down, 1.6 * across, 0.75 * WIDEST)];
    const nearest = points.map(([x, y], k) =>
      Math.min(WIDEST, ...points.map(([u, v], other) =>
        other === k ? Infinity : Math.hypot((x - u) * stretch[0], (y - v) * stretch[1]))));
    this.#gap = nearest.toSorted((a, b) => a - b)[Math.floor(points.length / 4)];
    this.#radius = clamp(this.#gap * (this.#gap < FITS_A_NAME ? 0.33 : 0.26), 6, 26);
    const [left, top] = [(width - spans[0] * stretch[0]) / 2, this.#radius * 2.2 + 4];
    this.#points = points.map(([x, y]) => [left + x * stretch[0], top + y * stretch[1]]);
    const below = this.#radius + (this.#gap < FITS_A_NAME ? 8 : 40);
    this.node.style.width = `${width}px`;
    this.node.style.height = `${top + spans[1] * stretch[1] + below}px`;
  }

  #towards(state, angle, distance) {
    const [x, y] = this.#points[state];
    return [x + distance * Math.cos(angle), y + distance * Math.sin(angle)];
  }

  /** Bent to one side, so that the edge that comes back does not hide it. */
  #edge(from, to, flow) {
    const [radius, up] = [this.#radius, -Math.PI / 2];
    const [[x, y], [u, v]] = [this.#points[from], this.#points[to]];
    const heading = Math.atan2(v - y, u - x);
    const loop = from === to;
    const [leaves, arrives] = loop ? [up - 0.5, up + 0.5] : [heading - 0.25, heading + Math.PI + 0.25];
    const pull = loop ? radius * 2.6 : Math.max(Math.hypot(u - x, v - y) / 3, radius * 1.4);
    const head = radius * (0.22 + 0.16 * flow) + 1;
    const [tip, base] = [radius + 1.5, radius + 1.5 + head];
    const curve = [[from, leaves, radius], [from, leaves, pull], [to, arrives, Math.max(pull, base)], [to, arrives, base]];
    const [begin, ...others] = curve.map((place) => this.#towards(...place));
    const spread = (0.45 * head) / base;
    const corners = [[0, tip], [spread, base], [-spread, base]].map(([turn, distance]) =>
      this.#towards(to, arrives + turn, distance));
    const kind = !flow ? "edge" : from === this.state.selected ? "edge taken from" : "edge taken";
    return svg(
      "g",
      { class: kind, opacity: flow ? 0.4 + 0.6 * flow : 1 },
      svg("path", { d: `M${begin}C${others.join(" ")}`, "stroke-width": 1 + (flow * radius) / 13 }),
      svg("polygon", { points: corners.join(" ") }),
    );
  }

  #node(view, state) {
    const { frame, panel, scale, scene } = view;
    const [[x, y], r] = [this.#points[state], this.#radius];
    const first = frame.first_pair[state];
    const pairs = Array.from({ length: frame.first_pair[state + 1] - first }, (_, k) => first + k);
    const ring = (kind, radius, more) => svg("circle", { class: kind, cx: x, cy: y, r: radius, ...more });
    const parts = [svg("title", {}, this.graph.names[state])];
    if (scene.layer === "q" && pairs.length) {
      parts.push(...pairs.map((pair, k) => this.#sector(view, state, pair, k, pairs.length)));
      parts.push(ring("rim", r, { fill: "none" }));
    } else {
      const number = scene.layer === "q" ? 0 : panel.numbers[state];
      const { fill, ink } = scale.of(number);
      const look = { x, y, fill: ink, "font-size": clamp(r * 0.55, 9, 13), "data-place": state };
      parts.push(ring("rim", r, { fill }));
      if (r >= 14) parts.push(svg("text", { class: "number", ...look }, brief(number, scale.high)));
    }
    if (!pairs.length) parts.push(ring("rim", r + 3, { fill: "none" }));
    if (state === this.state.selected) parts.push(ring("selection", r + (pairs.length ? 2 : 5)));
    if (this.#gap >= FITS_A_NAME) {
      const chosen = pairs.find((pair) => panel.shares[pair] > 0.5);
      const action = chosen === undefined ? "" : frame.actions[frame.pair_actions[chosen]];
      const label = (kind, text, down) =>
        svg("text", { class: kind, x, y: y + r + down }, this.#shortened(text));
      parts.push(label("name", this.graph.names[state], 14), label("action", action, 28));
    }
    return svg("g", { class: "node" }, parts);
  }

  #sector({ frame, panel, scale }, state, pair, k, count) {
    const r = this.#radius;
    const [begin, middle, end] = [0, 0.5, 1].map((part) =>
      this.#towards(state, Math.PI * ((2 * (k + part)) / count - 0.5), r));
    const arc = `A${r},${r} 0 0 1 `;
    const d = `M${count > 1 ? this.#points[state] : begin}L${begin}${arc}${middle}${arc}${end}Z`;
    const words = `${frame.actions[frame.pair_actions[pair]]}: ${precise(panel.numbers[pair])}`;
    const { fill } = scale.of(panel.numbers[pair]);
    return svg("path", { class: "sector", d, fill }, svg("title", {}, words));
  }

  #shortened(text) {
    const [letters, most] = [[...text], Math.floor(this.#gap / 6.8)];
    return letters.length > most ? `${letters.slice(0, most - 1).join("")}…` : text;
  }
}
