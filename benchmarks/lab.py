"""How long the lab takes to answer an edit on a 30 x 30 grid, in headless Chromium.

    python benchmarks/lab.py [--edits 20]

The clock runs in the page, from the input event until the browser has rendered the server's answer.
Half of the edits draw a wall, and the others move the slip or the discount; each makes a new world.
Needs the `test` extra, and Chromium on PATH.
"""

import argparse
import shutil
import subprocess
import sys
from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import sync_playwright

SIDE, END = 30, 2_000_000

CASES = {
    "Value iteration, converged; Q-learning, 100,000 steps": (
        ("value_iteration", END),
        ("q_learning", 100_000),
    ),
    "Policy iteration and evaluation, converged": (
        ("policy_iteration", END),
        ("policy_evaluation", END),
    ),
    "TD, 2,000,000 steps; REINFORCE, 5,000": (("td", END), ("reinforce", 5000)),
}
RUNS = [(case, "values") for case in CASES] + [
    (next(iter(CASES)), layer) for layer in ("q", "occupancy", "empowerment")
]

EDIT = """async (k) => {
  const changed = (node, options) =>
    new Promise((done) => {
      new MutationObserver((_, self) => done(self.disconnect())).observe(node, options);
    });
  const idle = async () => {
    const main = document.querySelector("main");
    while (main.ariaBusy === "true") await changed(main, { attributes: true });
  };
  const rendered = () => new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  const press = (key) =>
    document.querySelector(".board").dispatchEvent(new KeyboardEvent("keydown", { key }));
  const slide = (id, value) =>
    Object.assign(document.getElementById(id), { value }).dispatchEvent(new Event("input"));

  press("ArrowRight");
  await idle();
  await rendered();
  const answered = changed(document.querySelector(".scores .error"), { childList: true });
  const began = performance.now();
  if (k % 2 === 0) press("w");
  else if (k % 4 === 1) slide("slip", 0.21 + k / 400);
  else slide("discount", k % 8 === 3 ? 0.99 : 0.95);
  await answered;
  await rendered();
  const answer = performance.now() - began;
  await idle();
  return [answer, performance.now() - began];
}"""


def address(panels, layer):
    rng = np.random.default_rng(0)
    cells = rng.choice(list(".#X"), (SIDE, SIDE), p=[0.89, 0.1, 0.01])
    cells[-1, 0], cells[0, -1] = "S", "G"
    fields = {
        "layout": "/".join(map("".join, cells)),
        "layer": layer,
        "lookahead": 3,
        "selected": SIDE * SIDE // 2,
        "panel": [f"{algorithm}~~~~~{step}" for algorithm, step in panels],
    }
    return "#" + urlencode(fields, doseq=True)


def measure(browser, url, edits):
    """Edits x (answer, caught up), in milliseconds."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    page.goto(url)
    page.wait_for_selector("main[aria-busy=false]", timeout=300_000)
    times = np.array([page.evaluate(EDIT, k) for k in range(edits)])
    page.close()
    return times


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--edits", type=int, default=20, choices=range(1, SIDE), metavar="N")
    edits = parser.parse_args().edits
    command = [sys.executable, "-m", "banach", "lab", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            home = server.stdout.readline().split()[-1]
            with sync_playwright() as playwright:
                browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
                for panels in CASES.values():  # lets the server finish loading its kernels
                    measure(browser, home + address(panels, "empowerment"), 2)
                print("| Panels | Layer | Median, ms | Slowest, ms | Caught up, median ms |")
                print("|---|---|--:|--:|--:|")
                for case, layer in RUNS:
                    answers, ends = measure(browser, home + address(CASES[case], layer), edits).T
                    figures = np.median(answers), answers.max(), np.median(ends)
                    print("|", " | ".join([case, layer, *(f"{x:.0f}" for x in figures)]), "|")
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
