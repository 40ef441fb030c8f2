// The report's tabs, pointing at pictures, and its table. Every number was written by the library,
// and labels enter the page only as text.

const PAGE = 20;
const data = JSON.parse(document.getElementById("data").textContent);

function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function setUpTabs(figures) {
  const tabs = document.querySelector(".tabs");
  if (!tabs) return;
  const show = (chosen) => figures.forEach((figure, k) => (figure.hidden = k !== chosen));
  tabs.addEventListener("change", (event) => show(Number(event.target.value)));
  tabs.hidden = false;
  show(0);
}

/** Pairs of a name and its value, for one cell of a sheet. */
function describe(sheet, x, y) {
  const [columns, rows] = sheet.axes;
  const cell = y * columns.cells.length + x;
  const row = data.rows[sheet.rows?.[cell]];
  if (row) {
    const shown = ["state", "action", "your action", "value", "share of time"];
    return data.header.map((name, k) => [name, row[k]]).filter(([a, b]) => b && shown.includes(a));
  }
  const action = sheet.actions[sheet.codes[cell]];
  const place = [[rows.name, rows.cells[y]], [columns.name, columns.cells[x]]];
  if (!action) return [...place, ["no state", ""]];
  const taken = [sheet.mixed.includes(cell) ? "mostly" : "action", action];
  return [...place.filter(([name]) => name !== "action"), taken];
}

function setUpPointing(figure, sheet) {
  const cells = figure.querySelector(".cells");
  const [width, height] = sheet.axes.map((axis) => axis.cells.length);
  const cursor = Object.assign(element("span", "cursor"), { hidden: true });
  const readout = element("output", "readout", "Point at a cell, or use the arrow keys.");
  cells.append(cursor);
  figure.append(readout);
  let [x, y] = [0, 0];

  function moveTo(column, row) {
    x = Math.max(0, Math.min(width - 1, Math.floor(column)));
    y = Math.max(0, Math.min(height - 1, Math.floor(row)));
    cursor.hidden = false;
    cursor.style.left = `${(100 * x) / width}%`;
    cursor.style.top = `${(100 * y) / height}%`;
    const parts = describe(sheet, x, y);
    readout.replaceChildren(...parts.flatMap(([a, b]) => [`${a}\u00a0`, element("b", "", b), " "]));
  }

  function point({ clientX, clientY }) {
    const box = cells.getBoundingClientRect();
    moveTo(((clientX - box.left) / box.width) * width, ((clientY - box.top) / box.height) * height);
  }

  cells.addEventListener("pointermove", point);
  cells.addEventListener("pointerdown", point);
  cells.addEventListener("focus", () => moveTo(x, y));
  cells.addEventListener("keydown", (event) => {
    const steps = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    const step = steps[event.key];
    if (!step) return;
    event.preventDefault();
    moveTo(x + step[0], y + step[1]);
  });
}

async function inflate(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** So that "3,4" finds "(3, 4)". */
const plain = (text) => text.toLowerCase().replace(/[ '"]/g, "");

/** The states that have no row. Their bytes come by position: all first bytes, then all second. */
async function unpack({ count, labels, codes, actions }) {
  const [letters, planes] = await Promise.all([inflate(labels), inflate(codes)]);
  const lines = new Uint8Array(letters.length + count);
  let end = 0;
  for (let state = 0; state < count; state++) {
    for (let at = state; letters[at]; at += count) lines[end++] = letters[at];
    lines[end++] = 10;
  }
  const text = new TextDecoder("utf-8", { ignoreBOM: true }).decode(lines.subarray(0, end - 1));
  const code = (k) => planes[k] + 256 * planes[k + count] + 65536 * planes[k + 2 * count];
  const [names, keys] = [linesOf(text, count), linesOf(plain(text), count)];
  return { names, keys, action: (k) => actions[code(k)] };
}

/** Kept as one text, since a million strings are slow to make and to search. */
function linesOf(text, count) {
  const starts = new Uint32Array(count + 1);
  for (let k = 1; k < count; k++) starts[k] = text.indexOf("\n", starts[k - 1]) + 1;
  starts[count] = text.length + 1;
  return {
    at: (k) => text.slice(starts[k], starts[k + 1] - 1),
    forEachWith(part, act) {
      for (let k = 0, found; (found = text.indexOf(part, starts[k])) >= 0; k++) {
        while (starts[k + 1] <= found) k++;
        act(k);
      }
    },
  };
}

function amount(text) {
  const words = { inf: Infinity, "-inf": -Infinity, tied: 0, "<0.01%": 0.005, ">99.9%": 99.95 };
  return words[text] ?? parseFloat(text);
}

function setUpTable(table) {
  const [search, status, previous, next] = ["search", "status", "previous", "next"].map((id) =>
    document.getElementById(id),
  );
  const collator = new Intl.Collator(undefined, { numeric: true });
  let [sorted, found, first] = [data.rows, data.rows, 0];
  let unpacking, others;

  function draw() {
    const rows = found.slice(first, first + PAGE).map((item) => {
      const row = Array.isArray(item) ? item : [others.names.at(item), others.action(item)];
      const line = element("tr");
      const look = (k) => (data.numeric[k] ? "number" : row[k]?.length > 16 ? "long" : "");
      line.append(...data.header.map((_, k) => element("td", look(k), row[k])));
      return line;
    });
    table.tBodies[0].replaceChildren(...rows);
    const [from, to, all] = [first + 1, first + rows.length, found.length].map((count) =>
      count.toLocaleString("en"),
    );
    status.textContent = found.length ? `${from} to ${to} of ${all}` : "Nothing in this file matches.";
    previous.hidden = next.hidden = found.length <= PAGE;
    // Not `disabled`, which would drop the keyboard's focus.
    previous.ariaDisabled = first === 0;
    next.ariaDisabled = first + PAGE >= found.length;
  }

  const prepare = () => data.index && (unpacking ??= unpack(data.index));

  async function filter() {
    if (search.value && data.index) others = await prepare();
    const query = plain(search.value);
    const [exact, partial] = [[], []];
    const sift = (item, key, action) => {
      if (key === query || key === `(${query})`) exact.push(item);
      else if (key.includes(query) || action.includes(query)) partial.push(item);
    };
    for (const row of sorted) sift(row, plain(row[0]), plain(row[1]));
    if (query && others) others.keys.forEachWith(query, (k) => sift(k, others.keys.at(k), ""));
    [found, first] = [exact.concat(partial), 0];
    draw();
  }

  function sortBy(heading, k) {
    const way = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of table.tHead.rows[0].cells) other.ariaSort = null;
    heading.ariaSort = way > 0 ? "ascending" : "descending";
    const numbers = data.numeric[k] || data.rows.every((row) => !isNaN(row[k]));
    const order = numbers ? (a, b) => amount(a) - amount(b) || 0 : collator.compare;
    sorted = [...data.rows].sort((a, b) => !a[k] - !b[k] || way * order(a[k], b[k]));
    filter();
  }

  [...table.tHead.rows[0].cells].forEach((heading, k) => {
    const button = Object.assign(element("button", "", heading.textContent), { type: "button" });
    button.addEventListener("click", () => sortBy(heading, k));
    heading.replaceChildren(button);
  });
  for (const [button, step] of [[previous, -PAGE], [next, PAGE]]) {
    button.addEventListener("click", () => {
      if (first + step >= 0 && first + step < found.length) first += step;
      draw();
    });
  }
  search.addEventListener("focus", prepare);
  search.addEventListener("input", filter);
  search.hidden = status.parentElement.hidden = false;
  draw();
}

const figures = [...document.querySelectorAll("#policy figure")];
setUpTabs(figures);
data.pictures.forEach((sheet, k) => sheet === null || setUpPointing(figures[k], data.sheets[sheet]));
if (data.rows) setUpTable(document.getElementById("table"));
