"""Time the POMDP solver on a folder of .pomdp files, and on RockSample(7,8).

    python benchmarks/pomdp.py FOLDER [--reference bounds.csv] [--seconds 2] [--rocks 30]

The reference is another solver's bounds, in the columns file, lower and upper. For each file it
lists, this reports whether the intervals overlap, and when our gap was first as small.
"""

import argparse
import csv
import resource
import time
from pathlib import Path

import numpy as np

import banach

GAP = 1e-3


def reference_bounds(path):
    with path.open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["lower"]]
    return {Path(row["file"]).name: (float(row["lower"]), float(row["upper"])) for row in rows}


def first_time(history, reached):
    return f"{history['seconds'][reached].iloc[0]:.2f} s" if reached.any() else "never"


def measure(path, seconds, theirs):
    try:
        model = banach.load(path)
        began = time.perf_counter()
        solution = banach.solve(model, tolerance=GAP / 2, time_limit=seconds)
    except banach.ModelError as error:
        return f"refused: {str(error).splitlines()[0][:80]}"
    except banach.NotConverged as failure:
        solution = failure.solution
    took, (_, lower, upper), history = time.perf_counter() - began, solution.start, solution.history
    line = f"{lower:12.5f} {upper:12.5f}  gap {solution.gap:<9.3g} {took:5.2f} s"
    if theirs:
        gap = max(theirs[1] - theirs[0], GAP)
        slack = 1e-5 * max(map(abs, theirs))  # they are printed to six digits
        overlap = lower <= theirs[1] + slack and upper >= theirs[0] - slack
        when = first_time(history, history["upper"] - history["lower"] <= gap)
        line += f"  their gap {gap:<7.3g} at {when}{'' if overlap else '  NO OVERLAP'}"
    return line


def rocks(seconds):
    model = banach.problems.rock_sample()
    solution = banach.solve(model, time_limit=seconds)
    history, peak = solution.history, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"RockSample(7,8) after {seconds:g} s: {solution.start.lower:.4f} to "
        f"{solution.start.upper:.4f}; 21 at {first_time(history, history['lower'] >= 21)}; "
        f"peak {peak:.2f} GB; {len(solution.policy):,} vectors"
    )
    return model, solution


def simulated(model, solution, episodes):
    log = banach.simulate(model, solution.policy, episodes=episodes, episode_steps=200)
    paid = log["reward"] * np.power(model.discount, log["step"])
    returns = paid.groupby(log["episode"]).sum()
    print(f"Its policy earned {returns.mean():.2f} ± {2 * returns.sem():.2f} in simulation")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--reference", type=Path)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rocks", type=float, default=30, help="seconds; 0 leaves it out")
    parser.add_argument("--episodes", type=int, default=2000, help="of RockSample to simulate")
    options = parser.parse_args()
    theirs = reference_bounds(options.reference) if options.reference else {}
    banach.solve(banach.problems.tiger())  # loads the kernels
    if options.rocks:  # first, so that the peak is its own
        solved = rocks(options.rocks)
        if options.episodes:
            simulated(*solved, options.episodes)
    for path in sorted(options.folder.iterdir()):
        if path.suffix.lower() == ".pomdp":
            result = measure(path, options.seconds, theirs.get(path.name))
            print(f"{path.stem:18}{result}", flush=True)


if __name__ == "__main__":
    main()
