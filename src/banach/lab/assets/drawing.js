// Edits to the grid, and undoing them.

const MOST_UNDONE = 200;

export class Drawing {
  /** The mark to draw, or "" to inspect. */
  tool = "";
  #earlier = [];
  #unsaved = null;
  #stroke = null;

  constructor(state, changed) {
    this.state = state;
    this.changed = changed;
  }

  get columns() {
    return this.state.grid.layout[0].length;
  }

  get canUndo() {
    return this.#earlier.length > 0;
  }

  /** Begin a stroke. With `toggle`, one that begins on its own mark erases. */
  begin(place, mark, toggle = true) {
    const erases = toggle && this.state.grid.layout.join("")[place] === mark;
    this.#unsaved = { layout: this.state.grid.layout };
    this.#stroke = { mark: erases ? "." : mark, place };
    this.extend(place);
  }

  /** Go on to a cell, through any that a quick pointer has skipped. */
  extend(place) {
    const { columns } = this;
    const { mark, place: from } = this.#stroke;
    const [top, left] = [Math.floor(from / columns), from % columns];
    const [down, right] = [Math.floor(place / columns) - top, (place % columns) - left];
    const count = Math.max(Math.abs(down), Math.abs(right), 1);
    const before = this.state.grid.layout.join("");
    const cells = [...(mark === "S" ? before.replaceAll("S", ".") : before)];
    for (let k = mark === "S" ? count : 1; k <= count; k++) {
      const [row, column] = [top + (down * k) / count, left + (right * k) / count].map(Math.round);
      cells[row * columns + column] = mark;
    }
    this.#stroke.place = place;
    if (cells.join("") === before) return;
    const layout = cells.join("").match(new RegExp(`.{${columns}}`, "g"));
    this.#remember(this.#unsaved);
    this.#unsaved = null;
    this.#show({ layout });
  }

  resize(rows, columns) {
    const { grid } = this.state;
    const row = (_, k) => (grid.layout[k] ?? "").slice(0, columns).padEnd(columns, ".");
    this.#remember({ layout: grid.layout });
    this.#show({ layout: Array.from({ length: rows }, row) });
  }

  replace(grid) {
    this.#remember(this.state.grid);
    this.#show(grid);
  }

  undo() {
    if (this.canUndo) this.#show(this.#earlier.pop());
  }

  /** Only the fields that an edit changes, so that undoing it leaves the sliders alone. */
  #remember(grid) {
    if (grid) this.#earlier = [...this.#earlier.slice(1 - MOST_UNDONE), grid];
  }

  #show(grid) {
    const { state, columns } = this;
    const width = grid.layout[0].length;
    const row = Math.min(Math.floor(state.selected / columns), grid.layout.length - 1);
    state.selected = row * width + Math.min(state.selected % columns, width - 1);
    state.grid = { ...state.grid, ...grid };
    this.changed();
  }
}
