"""Draw the README's picture: python examples/draw_gridworld.py docs/images/gridworld.png"""

import sys

from matplotlib import pyplot

import banach

LAYOUT = """
    ....#....
    .##.#.##.
    .......#.
    S.XXXX..G
"""

model = banach.problems.gridworld(LAYOUT, slip=0.2, step_reward=0)
solution = banach.solve(model, banach.Discounted(0.95))

if __name__ == "__main__":
    figure, (left, right) = pyplot.subplots(
        1, 2, figsize=(11.5, 3.6), width_ratios=(1.75, 1), layout="constrained"
    )
    banach.plot.bounds(model, solution.objective, steps=40, ax=right)
    banach.plot.values(solution, ax=left)
    right.set(ylim=(-0.2, 2), ylabel="")
    left.set_title("Value and policy", loc="left", pad=22, fontweight="bold")
    figure.savefig(
        sys.argv[1] if len(sys.argv) > 1 else "gridworld.png", dpi=130, bbox_inches="tight"
    )
