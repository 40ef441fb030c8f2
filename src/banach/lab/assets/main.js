// The page holds the user's choices, asks the server what they look like, and draws the answer.

import { decadesOf } from "./chart.js";
import { scaleFor } from "./colours.js";
import { connectControls, showControls, showLegend } from "./controls.js";
import { byId } from "./dom.js";
import { Drawing } from "./drawing.js";
import { precise } from "./numbers.js";
import { Panel } from "./panel.js";
import { Playback } from "./playback.js";
import { fromAddress, sceneOf, toAddress } from "./state.js";

const SLOW = "Banach is getting its kernels ready. After an install, that can take a minute.";
const GONE = "The lab’s server does not answer. Start it again with “banach lab”.";

// The cookie has taken the token's place, so that no bookmark holds it.
history.replaceState(null, "", location.pathname + location.hash);
const setup = await (await fetch("setup")).json();
const state = fromAddress(addressBeforeReload() ?? location.hash, setup);
const drawing = new Drawing(state, edited);
const playback = new Playback(state, setup, changed);
const lab = { setup, state, drawing, playback, changed, select };
const panels = [0, 1].map((side) => new Panel(side, lab));
const main = document.querySelector("main");

let latest = null;
let [stale, asking, announcing] = [false, false, false];
let bookmarking = null;

function changed() {
  showAllControls();
  bookmarkSoon();
  stale = true;
  if (!asking) ask();
}

/** For a change that the boards can show before the answer comes. */
function edited() {
  changed();
  draw((panel, view) => panel.node.hidden || panel.board.draw(view));
}

function select(place) {
  if (place === state.selected) return;
  state.selected = place;
  announcing = true;
  edited();
}

/** One request at a time. Changes made meanwhile go together in the next. */
async function ask() {
  main.ariaBusy = asking = true;
  try {
    while (stale) {
      stale = false;
      const scene = sceneOf(state);
      const frame = await answerTo(scene);
      if (frame.launch && frame.launch !== setup.launch) {
        bookmark();
        return location.reload();
      }
      notify(frame.problem);
      latest = frame.problem ? null : { scene, frame };
      if (latest) playback.note(scene, frame.panels);
      else if (playback.playing) playback.toggle();
      stale ||= Boolean(frame.panels?.some((panel) => panel.behind));
      showAllControls();
      draw();
    }
  } finally {
    main.ariaBusy = asking = false;
  }
  announce();
  bookmarkSoon();
}

/** Browsers limit how often an address may change. Later calls do not put this one off. */
function bookmarkSoon() {
  bookmarking ??= setTimeout(bookmark, 400);
}

function bookmark() {
  bookmarking = null;
  history.replaceState(null, "", toAddress(state));
}

/** The address bar can be a moment behind the last edit. */
function addressBeforeReload() {
  const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
  const justLeft = sessionStorage.left > performance.timeOrigin - 2000;
  return reloaded && justLeft ? sessionStorage.address : null;
}

async function answerTo(scene) {
  const waiting = setTimeout(notify, 1500, SLOW);
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch("frame", { method: "POST", headers, body: JSON.stringify(scene) });
    return response.ok ? await response.json() : { problem: await response.text() };
  } catch {
    return { problem: GONE };
  } finally {
    clearTimeout(waiting);
  }
}

function notify(message = "") {
  byId("notice").hidden = !message;
  byId("notice").textContent = message;
}

function showAllControls() {
  showControls(lab);
  for (const panel of panels) panel.showControls();
}

function draw(paint = (panel, view) => panel.draw(view)) {
  if (!latest) return panels.forEach((panel) => paint(panel, null));
  const { scene, frame } = latest;
  const extent = Math.max(...frame.panels.map((panel) => panel.extent));
  const scale = scaleFor(scene.layer, frame.panels[0].floor, extent, frame.minimize);
  const shared = { scene, frame, scale };
  // Beside a planner's seven powers of ten, a learner's curve would look flat.
  const peers = (panel) => frame.panels.filter((other) => !other.moves === !panel.moves);
  showLegend(shared);
  panels.forEach((panel, side) => {
    const own = frame.panels[side];
    paint(panel, own ? { ...shared, panel: own, decades: decadesOf(peers(own)) } : null);
  });
}

/** Tell a screen reader of the place that was just selected. */
function announce() {
  if (!announcing || !latest) return;
  announcing = false;
  const side = panels.findIndex(({ node }) => node.contains(document.activeElement));
  const { board } = panels[0];
  const { backup, numbers } = latest.frame.panels[Math.max(side, 0)];
  const { layer } = latest.scene;
  const news = [backup ? `Value ${precise(backup.value)}.` : board.excuse()];
  if (backup && !backup.rows.length) news.push("The episode ends here.");
  else if (backup && layer !== "values" && layer !== "q")
    news.push(`${layer} ${precise(numbers[backup.state])}.`);
  byId("spoken").textContent = `${board.nameOf(state.selected)}. ${news.join(" ")}`;
}

byId("panels").append(...panels.map((panel) => panel.node));
connectControls(lab);
addEventListener("pagehide", () =>
  Object.assign(sessionStorage, { address: toAddress(state), left: Date.now() }),
);
addEventListener("resize", () => draw());
addEventListener("hashchange", () =>
  changed(Object.assign(state, fromAddress(location.hash, setup))),
);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => draw());
edited();
