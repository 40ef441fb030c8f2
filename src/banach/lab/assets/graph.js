// The user's own model: a node for each state, with the policy's transitions drawn strongly.

import { Agent } from "./agent.js";
import { clamp, svg } from "./dom.js";
import { brief, precise, shortened, spelt } from "./numbers.js";

const KEYS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1 };
const MOST_FAINT_EDGES = 250;
const MOST_ALWAYS_NAMED = 30;
const LEAST_FLOW = 0.02;

// Distances between neighbours, in pixels.
const WIDEST = 210;
const FITS_A_NAME = 40;

// Where a name and a loop may go, with the favourite first.
const QUARTERS = [2, 6, 0, 4, 1, 3, 7, 5].map((eighths) => (eighths * Math.PI) / 4);

export class GraphBoard {
  #drawn = svg("g");
  #agent = new Agent();
  #points = [];
  #sides = [];
  #size = "";
  #named = false;
  #gap = 0;
  #radius = 0;

  constructor(node, { state, setup, select }) {
    Object.assign(this, { node, state, graph: setup.graph });
    const count = this.graph.names.length;
    node.append(svg("svg", { "aria-hidden": true }, this.#drawn, this.#agent.dot));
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
    this.#agent.hide(!view);
    if (!view) return this.#drawn.replaceChildren();
    this.#fit();
    const { edges, names } = this.graph;
    const [faint, strong] = [[], []];
    const taken = view.panel.flows.filter((flow) => flow >= LEAST_FLOW).length;
    this.#drawn.classList.toggle("crowded", taken > 4 * names.length);
    edges.forEach(([from, to], k) => {
      const flow = view.panel.flows[k];
      if (flow >= LEAST_FLOW) strong.push(this.#edge(from, to, flow));
      else if (edges.length <= MOST_FAINT_EDGES) faint.push(this.#edge(from, to, 0));
    });
    const nodes = names.map((_, state) => this.#node(view, state));
    nodes.push(...nodes.splice(this.state.selected, 1)); // its name goes over the others
    this.#drawn.replaceChildren(...faint, ...strong, ...nodes);
    const beside = (state) => this.#towards(state, -Math.PI / 4, this.#radius);
    this.#agent.draw(view, beside, Math.max(this.#radius * 0.3, 4.5), false);
  }

  /** Fill the width, leaving room all round for names. */
  #fit() {
    const { points } = this.graph;
    const width = this.node.parentElement.clientWidth;
    if (this.#size === `${width} ${innerHeight}`) return;
    this.#size = `${width} ${innerHeight}`;
    const spans = [0, 1].map((axis) => Math.max(...points.map((point) => point[axis]), 0.01));
    const margin = points.length > 40 ? 24 : Math.min(width / 5, 84);
    const [across, down] = [(width - 2 * margin) / spans[0], (innerHeight * 0.45) / spans[1]];
    const stretch = [
      Math.min(across, 1.6 * down, WIDEST),
      Math.min(down, 1.6 * across, 0.7 * WIDEST),
    ];
    const placed = points.map(([x, y]) => [x * stretch[0], y * stretch[1]]);
    const nearest = placed.map(([x, y], k) =>
      Math.min(
        WIDEST,
        ...placed.map(([u, v], other) => (other === k ? Infinity : Math.hypot(x - u, y - v))),
      ),
    );
    this.#gap = nearest.toSorted((a, b) => a - b)[Math.floor(points.length / 4)];
    this.#radius = clamp(this.#gap * 0.3, 6, 26);
    this.#named = this.#gap >= FITS_A_NAME * (points.length > MOST_ALWAYS_NAMED ? 2 : 1);
    const top = this.#radius + 36;
    const left = (width - spans[0] * stretch[0]) / 2;
    this.#points = placed.map(([x, y]) => [left + x, top + y]);
    this.#sides = points.map((_, state) => this.#freeSides(state));
    this.node.style.width = `${width}px`;
    this.node.style.height = `${2 * top + spans[1] * stretch[1]}px`;
  }

  /** The directions for a state's name and its loop that keep clearest of edges and neighbours. */
  #freeSides(state) {
    const [x, y] = this.#points[state];
    const linked = new Set(this.graph.edges.filter((ends) => ends.includes(state)).flat());
    const inTheWay = ([u, v], other) =>
      other !== state && (linked.has(other) || Math.hypot(u - x, v - y) < this.#radius * 2 + 48);
    const busy = this.#points.filter(inTheWay).map(([u, v]) => Math.atan2(v - y, u - x));
    const freest = (enough) => {
      const room = QUARTERS.map((angle) =>
        Math.min(enough, ...busy.map((other) => Math.acos(Math.cos(angle - other)))),
      );
      const chosen = QUARTERS[room.findIndex((each) => each > Math.max(...room) - 0.05)];
      busy.push(chosen);
      return chosen;
    };
    return { name: freest(1.2), loop: freest(Math.PI / 2) };
  }

  #towards(state, angle, distance) {
    const [x, y] = this.#points[state];
    return [x + distance * Math.cos(angle), y + distance * Math.sin(angle)];
  }

  /** Bent to one side, so that the edge that comes back does not hide it. */
  #edge(from, to, flow) {
    const [radius, out] = [this.#radius, this.#sides[from].loop];
    const [[x, y], [u, v]] = [this.#points[from], this.#points[to]];
    const heading = Math.atan2(v - y, u - x);
    const loop = from === to;
    const [leaves, arrives] = loop
      ? [out - 0.45, out + 0.45]
      : [heading - 0.25, heading + Math.PI + 0.25];
    const pull = loop ? radius * 2.4 : Math.max(Math.hypot(u - x, v - y) / 3, radius * 1.4);
    const head = radius * (0.22 + 0.16 * flow) + 1;
    const [tip, base] = [radius + 1.5, radius + 1.5 + head];
    const curve = [
      [from, leaves, radius],
      [from, leaves, pull],
      [to, arrives, Math.max(pull, base)],
      [to, arrives, base],
    ];
    const [begin, ...others] = curve.map((place) => this.#towards(...place));
    const spread = (0.45 * head) / base;
    const corners = [
      [0, tip],
      [spread, base],
      [-spread, base],
    ].map(([turn, distance]) => this.#towards(to, arrives + turn, distance));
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
    const ring = (kind, radius, more) =>
      svg("circle", { class: kind, cx: x, cy: y, r: radius, ...more });
    const parts = [svg("title", {}, this.graph.names[state])];
    if (scene.layer === "q" && pairs.length) {
      parts.push(...pairs.map((pair, k) => this.#sector(view, state, pair, k, pairs.length)));
      parts.push(ring("rim", r, { fill: "none" }));
    } else {
      const number = scene.layer === "q" ? 0 : panel.numbers[state];
      const { fill, ink } = scale.of(number);
      const look = { x, y, fill: ink, "font-size": clamp(r * 0.6, 9, 13), "data-place": state };
      parts.push(ring("rim", r, { fill }));
      if (r >= 12) parts.push(svg("text", { class: "number", ...look }, brief(number, scale.high)));
    }
    if (!pairs.length) parts.push(ring("rim", r + 3, { fill: "none" }));
    if (state === this.state.selected) parts.push(ring("selection", r + (pairs.length ? 2 : 5)));
    if (this.#named || state === this.state.selected) {
      const chosen = pairs.find((pair) => panel.shares[pair] > 0.5);
      const action =
        chosen !== undefined && spelt("action", frame.actions[frame.pair_actions[chosen]]);
      parts.push(...this.#labels(state, action));
    }
    return svg("g", { class: "node" }, parts);
  }

  #sector({ frame, panel, scale }, state, pair, k, count) {
    const r = this.#radius;
    const [begin, middle, end] = [0, 0.5, 1].map((part) =>
      this.#towards(state, Math.PI * ((2 * (k + part)) / count - 0.5), r),
    );
    const arc = `A${r},${r} 0 0 1 `;
    const d = `M${count > 1 ? this.#points[state] : begin}L${begin}${arc}${middle}${arc}${end}Z`;
    const words = `${frame.actions[frame.pair_actions[pair]]}: ${precise(panel.numbers[pair])}`;
    const { fill } = scale.of(panel.numbers[pair]);
    return svg("path", { class: "sector", d, fill }, svg("title", {}, words));
  }

  #labels(state, action) {
    const angle = this.#sides[state].name;
    const [right, down] = [Math.cos(angle), Math.sin(angle)].map(Math.round);
    const [x, y] = this.#towards(state, angle, this.#radius + 7);
    const width = this.node.clientWidth;
    const room = right ? (right > 0 ? width - x : x) : 2 * Math.min(x, width - x);
    const most = Math.max(
      Math.floor(Math.min(room + 8, this.#named ? this.#gap * 1.3 : WIDEST) / 6.6),
      4,
    );
    const lines = [["name", this.graph.names[state]], ...(action ? [["action", action]] : [])];
    const first = y + down * (right ? 3 : 6) + ((down - 1) / 2) * 13 * (lines.length - 1);
    return lines.map(([kind, text], k) => {
      const shown = shortened(text, most);
      const side = ["before", "", "after"][right + 1];
      return svg("text", { class: `${kind} ${side}`, x, y: first + 13 * k }, shown);
    });
  }
}
