// A gridworld. Colours and arrows go on a canvas, which keeps large grids quick; words go in SVG.

import { Agent } from "./agent.js";
import { token } from "./colours.js";
import { clamp, html, svg } from "./dom.js";
import { brief, precise } from "./numbers.js";

const MOVES = { up: [0, -1], right: [1, 0], down: [0, 1], left: [-1, 0] };
const MARK_KEYS = { w: "#", e: ".", delete: ".", backspace: ".", s: "S", g: "G", p: "X" };
const TILES = { "#": "wall", G: "goal", X: "pit" };

// The sides of a cell, in pixels.
const LARGEST = 104;
const FITS_A_NUMBER = 32;
const FITS_FOUR_NUMBERS = 58;

export class GridBoard {
  #canvas = html("canvas");
  #marks = svg("g");
  #agent = new Agent();
  #overlay = svg("svg", { "aria-hidden": true }, this.#agent.trail, this.#marks, this.#agent.dot);
  #side = 1;
  #pressed = false;
  #lineEnd = null;

  constructor(node, { state, drawing, select }) {
    Object.assign(this, { node, state, drawing, select });
    node.append(this.#canvas, this.#overlay);
    node.ariaLabel =
      "Grid. The arrow keys move. W draws a wall, G a goal, P a pit, S the start, and E erases.";
    node.addEventListener("pointerdown", (event) => this.#press(event));
    node.addEventListener("pointermove", (event) => this.#pressed && this.#drag(event));
    node.addEventListener("lostpointercapture", () => (this.#pressed = false));
    node.addEventListener("keydown", (event) => this.#key(event));
    node.addEventListener("keyup", (event) => event.key === "Shift" && (this.#lineEnd = null));
  }

  nameOf(place) {
    return `(${this.#cell(place).toReversed().join(", ")})`;
  }

  /** Why the selected place has no backup. */
  excuse() {
    const mark = this.state.grid.layout.join("")[this.state.selected];
    return mark === "#" ? "This is a wall." : "This cell cannot be reached from the start.";
  }

  /** Marks come from the grid as it is now, so that drawing never waits for the server. */
  draw(view) {
    const { layout } = this.state.grid;
    const [rows, columns] = [layout.length, layout[0].length];
    const earlier = view?.scene.grid.layout;
    if (earlier?.length !== rows || earlier[0].length !== columns) view = null;
    const pen = this.#fit(rows, columns);
    const states = new Map(view?.frame.places.map((place, state) => [place, state]));
    const colours = Object.fromEntries(
      ["wall", "goal", "pit", "sunken"].map((name) => [name, token(name)]),
    );
    const marks = [];
    [...layout.join("")].forEach((mark, place) => {
      const [state, tile] = [states.get(place), TILES[mark]];
      if (tile || state === undefined) this.#fill(pen, place, colours[tile ?? "sunken"]);
      else marks.push(...this.#state(pen, view, state, place));
      if (mark === "G" || mark === "X") marks.push(...this.#prize(place, tile));
      if (mark === "S") marks.push(this.#start(place, view, state));
    });
    marks.push(this.#outline(this.state.selected, "halo"), this.#outline(this.state.selected));
    const selected = states.get(this.state.selected);
    if (selected !== undefined && this.#side < FITS_A_NUMBER && view.scene.layer !== "q") {
      marks.push(this.#callout(precise(view.panel.numbers[selected])));
    }
    this.#marks.replaceChildren(...marks);
    this.#agent.hide(!view);
    const centre = (state) => this.#point(view.frame.places[state], 0.5, this.#arrowLevel(view));
    const busy = view?.scene.layer === "q" && this.#side >= FITS_FOUR_NUMBERS;
    const radius = Math.max(this.#side * (busy ? 0.11 : 0.16), 4.5);
    if (view) this.#agent.draw(view, centre, radius, !busy);
  }

  #fit(rows, columns) {
    const room = [this.node.parentElement.clientWidth / columns, (innerHeight * 0.66) / rows];
    const pixels = Math.max(Math.floor(Math.min(...room, LARGEST) * devicePixelRatio), 4);
    const canvas = this.#canvas;
    this.#side = pixels / devicePixelRatio;
    if (canvas.width !== pixels * columns || canvas.height !== pixels * rows) {
      [canvas.width, canvas.height] = [pixels * columns, pixels * rows];
    }
    this.node.style.width = `${this.#side * columns}px`;
    this.node.style.height = `${this.#side * rows}px`;
    const pen = canvas.getContext("2d");
    pen.reset();
    pen.scale(devicePixelRatio, devicePixelRatio);
    return pen;
  }

  #cell(place) {
    const { columns } = this.drawing;
    return [place % columns, Math.floor(place / columns)];
  }

  /** `across` and `down` are shares of the cell, whose last pixel is the gap to the next. */
  #point(place, across, down) {
    const [column, row] = this.#cell(place);
    const inner = this.#side - 1;
    return [column * this.#side + across * inner, row * this.#side + down * inner];
  }

  #arrowLevel(view) {
    return view.scene.layer !== "q" && this.#side >= FITS_A_NUMBER ? 0.38 : 0.5;
  }

  #fill(pen, place, colour) {
    pen.fillStyle = colour;
    pen.fillRect(...this.#point(place, 0, 0), this.#side - 1, this.#side - 1);
  }

  #triangle(pen, [x, y], [dx, dy], base, tip, halfWidth) {
    pen.beginPath();
    pen.moveTo(x + dx * tip, y + dy * tip);
    pen.lineTo(x + dx * base - dy * halfWidth, y + dy * base + dx * halfWidth);
    pen.lineTo(x + dx * base + dy * halfWidth, y + dy * base - dx * halfWidth);
    pen.fill();
  }

  /** Paint a state's cell, and return its words. */
  #state(pen, view, state, place) {
    const { frame, panel, scale } = view;
    const side = this.#side;
    const centre = this.#point(place, 0.5, this.#arrowLevel(view));
    const pairs = [];
    for (let pair = frame.first_pair[state]; pair < frame.first_pair[state + 1]; pair++) {
      pairs.push([pair, frame.actions[frame.pair_actions[pair]]]);
    }
    const words = [];
    const write = (number, [x, y], size, more) => {
      const text = brief(number, scale.high);
      const look = { x, y, "font-size": size, fill: scale.of(number).ink, "data-place": place };
      words.push(
        svg(
          "text",
          { class: "number", ...look, ...more },
          more ? text.replace(/\b0\./, ".") : text,
        ),
      );
    };
    const byAction = view.scene.layer === "q";
    if (byAction) {
      for (const [pair, action] of pairs) {
        const [q, [dx, dy]] = [panel.numbers[pair], MOVES[action]];
        pen.fillStyle = scale.of(q).fill;
        this.#triangle(pen, centre, [dx, dy], (side - 1) / 2, 0, (side - 1) / 2);
        if (side < FITS_FOUR_NUMBERS) continue;
        const point = this.#point(place, 0.5 + dx * 0.29, 0.5 + dy * 0.34);
        write(q, point, clamp(side * 0.15, 9.5, 13), {
          "data-action": action,
          "font-weight": panel.shares[pair] > 0.5 ? 700 : 400,
        });
      }
    } else {
      this.#fill(pen, place, scale.of(panel.numbers[state]).fill);
      const size = clamp(side * 0.22, 9.5, 17);
      const level = view.scene.layer === "empowerment" ? 0.5 : 0.76;
      if (side >= FITS_A_NUMBER) write(panel.numbers[state], this.#point(place, 0.5, level), size);
    }
    const crowded = side >= (byAction ? FITS_FOUR_NUMBERS : FITS_A_NUMBER);
    const reach = side * (!crowded ? (byAction ? 0.22 : 0.3) : byAction ? 0.075 : 0.16);
    for (const [pair, action] of pairs) {
      const least = side < FITS_A_NUMBER ? 0.3 : 0.03;
      if (panel.shares[pair] < least || view.scene.layer === "empowerment") continue;
      pen.fillStyle = scale.of(panel.numbers[byAction ? pair : state]).ink;
      this.#arrow(pen, centre, MOVES[action], reach, panel.shares[pair]);
    }
    return words;
  }

  /** A sure action's arrow passes through the centre. One of several grows out from it. */
  #arrow(pen, [x, y], [dx, dy], reach, share) {
    const tip = reach * (share > 0.25 ? 1.05 : 0.5 + 2.2 * share);
    const tail = -reach * Math.max(2 * share - 1, 0);
    const head = reach * (0.3 + 0.55 * share);
    pen.globalAlpha = 0.45 + 0.45 * share;
    this.#triangle(pen, [x, y], [dx, dy], tip - head, tip, head * 0.65);
    pen.strokeStyle = pen.fillStyle;
    pen.lineWidth = Math.max(reach * (0.08 + 0.14 * share), 0.8);
    pen.beginPath();
    pen.moveTo(x + dx * tail, y + dy * tail);
    pen.lineTo(x + dx * (tip - head), y + dy * (tip - head));
    pen.stroke();
    pen.globalAlpha = 1;
  }

  #icon(name, [x, y], size, fill) {
    const box = { x: x - size / 2, y: y - size / 2, width: size, height: size };
    return svg("use", { href: `#i-${name}`, ...box, fill });
  }

  #prize(place, tile) {
    const side = this.#side;
    if (side < FITS_A_NUMBER)
      return [this.#icon(tile, this.#point(place, 0.5, 0.5), side * 0.8, "#fff")];
    const [x, y] = this.#point(place, 0.5, 0.76);
    const look = { x, y, "font-size": clamp(side * 0.22, 9.5, 17), fill: "#fff" };
    return [
      this.#icon(tile, this.#point(place, 0.5, 0.38), side * 0.44, "#fff"),
      svg("text", { class: "prize", ...look }, tile === "goal" ? "+1" : "−1"),
    ];
  }

  #start(place, view, state) {
    const known = state !== undefined && view.scene.layer !== "q";
    const ink = known ? view.scale.of(view.panel.numbers[state]).ink : "currentColor";
    const [along, size] = this.#side < FITS_A_NUMBER ? [0.35, 0.7] : [0.17, 0.27];
    return this.#icon("start", this.#point(place, along, along + 0.03), this.#side * size, ink);
  }

  #outline(place, kind = "selection") {
    const [x, y] = this.#point(place, 0, 0);
    return svg("rect", { class: kind, x, y, width: this.#side - 1, height: this.#side - 1, rx: 2 });
  }

  /** The selected cell's number, where the cell has no room for it. */
  #callout(text) {
    const [middle, level] = this.#point(this.state.selected, 0.5, 0.5);
    const [width, away] = [text.length * 7 + 12, this.#side / 2 + 14];
    const x = clamp(
      middle,
      width / 2,
      Math.max(this.#side * this.drawing.columns - width / 2, width / 2),
    );
    const y = level + (level > away + 10 ? -away : away);
    const box = svg("rect", { x: x - width / 2, y: y - 10, width, height: 20, rx: 5 });
    return svg("g", { class: "callout" }, box, svg("text", { x, y }, text));
  }

  #placeAt(column, row) {
    const { columns } = this.drawing;
    return (
      clamp(row, 0, this.state.grid.layout.length - 1) * columns + clamp(column, 0, columns - 1)
    );
  }

  #under({ clientX, clientY }) {
    const { left, top } = this.node.getBoundingClientRect();
    return this.#placeAt(...[clientX - left, clientY - top].map((d) => Math.floor(d / this.#side)));
  }

  #press(event) {
    if (event.button) return;
    this.#pressed = true;
    this.node.setPointerCapture(event.pointerId);
    if (this.drawing.tool) this.drawing.begin(this.#under(event), this.drawing.tool);
    else this.select(this.#under(event));
  }

  #drag(event) {
    if (this.drawing.tool) this.drawing.extend(this.#under(event));
    else this.select(this.#under(event));
  }

  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { drawing } = this;
    const [key, here] = [event.key.toLowerCase(), this.state.selected];
    const move = key.startsWith("arrow") && MOVES[key.slice("arrow".length)];
    if (move) {
      const [column, row] = this.#cell(here);
      const there = this.#placeAt(column + move[0], row + move[1]);
      if (event.shiftKey) {
        if (this.#lineEnd !== here) drawing.begin(here, drawing.tool || "#", false);
        drawing.extend(there);
      }
      this.#lineEnd = event.shiftKey ? there : null;
      this.select(there);
    } else if (key === " " || key === "enter") {
      if (drawing.tool) drawing.begin(here, drawing.tool);
    } else if (Object.hasOwn(MARK_KEYS, key)) {
      drawing.begin(here, MARK_KEYS[key]);
    } else {
      return;
    }
    event.preventDefault();
  }
}
