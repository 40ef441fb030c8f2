// The sums behind the picture. Every number in them comes from the server.

import { html } from "./dom.js";
import { alike, fixed, precise, spelt } from "./numbers.js";

const sign = (text) => html("span", { class: "sign" }, text);
const figure = (value, kind, write = precise) =>
  html("span", { class: `figure ${kind}` }, write(value));
const signed = (value, ...how) =>
  value < 0
    ? [html("span", { class: "term" }, "(", figure(value, ...how), ")")]
    : [figure(value, ...how)];
const name = (text) => html("bdi", {}, text);
const title = (...parts) => html("h3", {}, ...parts);

/** The selected state's Bellman backup. */
export function backupOf(view, board, kind) {
  const { frame, panel, scene } = view;
  const { backup } = panel;
  const heading = title("Bellman backup at ", name(spelt("state", board.nameOf(scene.selected))));
  if (!backup?.rows.length) {
    const why = backup
      ? "The episode ends here, so nothing more is earned and the value is 0."
      : board.excuse();
    return [html("div", { class: "lead" }, heading), html("p", { class: "muted" }, why)];
  }
  const learned = kind.settings.includes("exploration") && !backup.averaged;
  const [payoff, best] = frame.minimize ? ["cost", "min"] : ["reward", "max"];
  const values = backup.rows.flatMap(({ terms }) => terms.map(({ value }) => value));
  const rewards = backup.rows.map(({ reward }) => Math.min(Math.abs(reward), panel.size));
  const write = alike(backup.result, ...values, ...rewards);
  const head = (text, more = {}) => html("th", { scope: "col", ...more }, text);
  const row = (each) =>
    html(
      "tr",
      { class: !backup.averaged && each.share ? "best" : "" },
      html("th", { scope: "row" }, name(frame.actions[each.action])),
      html("td", { class: "sum" }, sum(view, board, each, write)),
      html("td", { class: "q" }, write(each.q)),
      backup.averaged && html("td", { class: "share" }, fixed(each.share, 3)),
      learned && html("td", { class: "estimate" }, write(each.estimate)),
    );
  const table = html(
    "table",
    {},
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        head("Action"),
        head(`${payoff} + γ × Σ chance × next value`, { class: "sum" }),
        head("Q"),
        backup.averaged && head("π", { title: "The policy's chance of the action" }),
        learned && head("Learned", { title: "The learner's own Q, from its samples" }),
      ),
    ),
    html("tbody", {}, backup.rows.map(row)),
  );
  const result = html(
    "p",
    { class: "result" },
    backup.averaged ? "Σ π × Q" : `${best} Q`,
    sign("="),
    figure(backup.result, "value", write),
    html(
      "span",
      { class: "muted" },
      panel.loss === null ? "exact " : "optimal ",
      figure(backup.truth, "truth"),
    ),
  );
  return [
    html("div", { class: "lead" }, heading, result),
    html("div", { class: "rows" }, table),
    html("p", { class: "source" }, source(panel, kind)),
  ];
}

function sum({ frame, scene }, board, { reward, terms, others, rest }, write) {
  const parts = terms.map(({ state, chance, value }) => {
    const where = board.nameOf(frame.places[state]);
    const tag = !scene.grid && html("bdi", { class: "tag" }, where);
    return [[figure(chance, "chance"), sign("×"), ...signed(value, "next", write), tag], where];
  });
  if (others)
    parts.push([
      [...signed(rest, "rest", write), html("span", { class: "tag" }, `${others} others`)],
      "",
    ]);
  const pieces = parts.flatMap(([inside, where], k) => [
    html("wbr"),
    html(
      "span",
      { class: "term", title: where },
      k ? sign("+") : "[",
      inside,
      k === parts.length - 1 && "]",
    ),
  ]);
  return [
    figure(reward, "reward"),
    sign("+"),
    figure(scene.discount, "discount"),
    sign("×"),
    ...pieces,
  ];
}

function source(panel, kind) {
  if (kind.learns && panel.loss !== null && panel.backup.averaged) {
    return "From its policy’s exact values, which it never sees.";
  }
  if (kind.learns) return "From its current values, with chances that it never sees.";
  if (kind.unit !== "sweep") return "From the values of the policy last evaluated.";
  return panel.step
    ? "From the values of the sweep before."
    : "This is what the first sweep will find.";
}

/** What a learner made of its latest step. */
export function updateOf({ frame, panel, scene }, board, asked) {
  const move = panel.moves?.at(-1);
  if (!move) return [];
  const [from, to] = [move.state, move.next_state].map((state) =>
    spelt("state", board.nameOf(frame.places[state])),
  );
  const story = html(
    "p",
    { class: "story" },
    name(spelt("action", frame.actions[move.action])),
    " from ",
    name(from),
    " to ",
    name(to),
    frame.minimize ? ", cost " : ", reward ",
    figure(move.reward, "reward"),
  );
  const lead = html("div", { class: "lead" }, title("Latest step"), story);
  if (!move.update) {
    return [lead, html("p", { class: "source" }, "The policy changes when the episode ends.")];
  }
  const { before, ahead, after } = move.update;
  const write = alike(before, ahead, after);
  const rule = html(
    "p",
    { class: "sum" },
    asked.algorithm === "td" ? "V" : "Q",
    sign("←"),
    figure(before, "before", write),
    sign("+"),
    figure(asked.step_size, "step-size"),
    sign("×"),
    html("wbr"),
    "[",
    figure(move.reward, "reward"),
    sign("+"),
    figure(scene.discount, "discount"),
    sign("×"),
    signed(ahead, "ahead", write),
    sign("−"),
    signed(before, "before", write),
    "]",
    html("wbr"),
    sign("="),
    figure(after, "after", write),
  );
  return [lead, rule];
}
