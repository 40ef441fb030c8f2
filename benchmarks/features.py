"""Time and peak memory of every feature: python features.py [PATTERN] [--states N ...].

The model is a clinic that staffs up or down as its waiting list moves. No solver was tuned on it.
Each call runs in a fork of a warmed-up process, and memory is what it adds to that process's peak.
Commands are whole processes, start-up included. It needs Linux.
"""

import argparse
import ctypes
import math
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from functools import cached_property, partial

import numpy as np
from families import all_pairs, assemble
from scipy import stats

import banach
from banach import chains, information, learn

LEVELS, MOVES = 10, np.arange(-3, 4)
GOAL = banach.Discounted(0.99)


class Clinic:
    """Inputs of one size, each made when first asked for."""

    def __init__(self, states: int, folder: str) -> None:
        self.places, self.folder = states // LEVELS, folder
        s, a = all_pairs(states, 3)
        waiting, staff = np.divmod(s, LEVELS)
        self.chances = stats.binom.pmf(MOVES + 3, 6, 0.7 - 0.05 * np.arange(LEVELS)[:, None])
        after = np.clip(waiting[:, None] + MOVES, 0, self.places - 1) * LEVELS
        after += np.clip(staff + a - 1, 0, LEVELS - 1)[:, None]
        cost = 1 + np.log1p(waiting) + 0.3 * staff + 2 * (a != 1)
        self.pairs = assemble(s, a, after, self.chances[staff], cost, 0.99)[:4]
        self.model = banach.from_pairs(*self.pairs, minimize=True)

    def outcomes(self, state, action):
        waiting, staff = state
        cost = 1 + waiting + 0.3 * staff + 2 * (action != 0)
        hired = min(max(staff + action, 0), LEVELS - 1)
        for move, chance in zip(range(-3, 4), self.chances[staff].tolist(), strict=True):
            yield chance, (min(max(waiting + move, 0), self.places - 1), hired), cost

    @cached_property
    def matrices(self):
        return [self.pairs[2][action::3] for action in range(3)], self.pairs[3].reshape(-1, 3)

    @cached_property
    def ending(self):
        """The job is done when nobody waits."""
        kept = [part[3 * LEVELS :] for part in self.pairs]
        return banach.from_pairs(*kept, minimize=True, terminal=range(LEVELS))

    @cached_property
    def frame(self):
        return self.model.to_frame()

    @cached_property
    def solution(self):
        return banach.solve(self.model, GOAL)

    @cached_property
    def habit(self):
        return {s: 2 if s % LEVELS < 6 else 1 for s in self.model.states}

    @cached_property
    def chain(self):
        return chains.under(self.model, np.full((len(self.model.states), 3), 1 / 3))

    @cached_property
    def log(self):
        return banach.simulate(self.model, steps=10 * len(self.model.states), episode_steps=10)

    @cached_property
    def hidden(self):
        """The manager knows the staff, and of the list only whether someone complains."""

        def observe(_, state):
            complaint = 1 - 0.9 ** (1 + state // LEVELS)
            return {
                (state % LEVELS, "complaint"): complaint,
                (state % LEVELS, "calm"): 1 - complaint,
            }

        model = banach.from_pairs(*self.pairs, minimize=True, start=5)
        return banach.POMDP(model, observe, discount=0.9)

    def computed(self):
        places, chances = self.places, self.chances

        def step(state, action, move):
            waiting, staff = state
            after = min(max(waiting + move, 0), places - 1), min(max(staff + action, 0), LEVELS - 1)
            return after, 1 + math.log1p(waiting) + 0.3 * staff + 2 * (action != 0)

        return banach.from_step(
            {"waiting": places, "staff": LEVELS},
            actions=[-1, 0, 1],
            step=step,
            events=range(-3, 4),
            probability=lambda state, _, move: chances[state[1], move + 3],
            minimize=True,
        )

    def path(self, name: str) -> str:
        return os.path.join(self.folder, f"{self.places}-{name}")

    def saved(self, ending: str, what: str = "model") -> str:
        if not os.path.exists(path := self.path(what + ending)):
            banach.save(getattr(self, what), path)
        return path

    @property
    def steps(self) -> int:
        return 100 * len(self.model.states)


def solved(clinic: Clinic):
    """A solution that has cached nothing."""
    return banach.solve(clinic.model, GOAL, warm_start=clinic.solution)


CALLS = {  # each prepares its inputs, and gives the call to time
    "from_pairs": lambda c: partial(banach.from_pairs, *c.pairs),
    "from_arrays": lambda c: partial(banach.from_arrays, *c.matrices),
    "from_function": lambda c: partial(
        banach.from_function, (0, 0), lambda _: (-1, 0, 1), c.outcomes
    ),
    "from_table, a frame": lambda c: partial(banach.from_table, c.frame),
    "from_logs": lambda c: partial(banach.from_logs, c.log),
    "load CSV": lambda c: partial(banach.load, c.saved(".csv")),
    "load Parquet": lambda c: partial(banach.load, c.saved(".parquet")),
    "load .banach": lambda c: partial(banach.load, c.saved(".banach")),
    "save CSV": lambda c: partial(banach.save, c.model, c.path("out.csv")),
    "save Parquet": lambda c: partial(banach.save, c.model, c.path("out.parquet")),
    "save .banach": lambda c: partial(banach.save, c.model, c.path("out.banach")),
    "solve Discounted": lambda c: partial(banach.solve, c.model, GOAL),
    "solve, warm start": lambda c: partial(
        banach.solve, c.model, banach.Discounted(0.9901), warm_start=c.solution
    ),
    "solve FiniteHorizon(100)": lambda c: partial(banach.solve, c.model, banach.FiniteHorizon(100)),
    "solve Total": lambda c: partial(banach.solve, c.ending, banach.Total()),
    "solve Average": lambda c: partial(banach.solve, c.model, banach.Average()),
    "evaluate a dictionary": lambda c: partial(banach.evaluate, c.model, c.habit, GOAL),
    "certify": lambda c: partial(banach.certify, c.model, c.solution.values, GOAL),
    "to_frame": lambda c: c.solution and (lambda: solved(c).to_frame()),
    "stationary": lambda c: c.chain and (lambda: chains.stationary(fresh(c.chain))),
    "hitting_times": lambda c: partial(chains.hitting_times, c.chain, [0]),
    "occupancy": lambda c: partial(chains.occupancy, c.chain, 0.99),
    "empowerment, 2 steps": lambda c: partial(information.empowerment, c.model, 2),
    "simulate": lambda c: partial(banach.simulate, c.model, steps=c.steps // 10, episode_steps=10),
    "q_learning": lambda c: partial(learn.q_learning, c.model, GOAL, c.steps),
    "td": lambda c: partial(learn.td, c.model, c.solution.policy, GOAL, c.steps),
    "actor_critic": lambda c: partial(learn.actor_critic, c.model, GOAL, 20_000),
    "from_step and solve, compiling included": lambda c: lambda: banach.solve(c.computed(), GOAL),
    "POMDP, to within 1": lambda c: partial(banach.solve, c.hidden, tolerance=1),
    "report": lambda c: partial(banach.report, c.solution),
    "fitted_q, 100 iterations on a log": lambda c: partial(learn.fitted_q, c.log, GOAL, 100),
}
COMMANDS = {
    "--help": lambda c: ["--help"],
    "solve CSV": lambda c: ["solve", c.saved(".csv"), "--discount", "0.99"],
    "solve .banach --json": lambda c: ["solve", c.saved(".banach"), "--discount", "0.99", "--json"],
    "solve --average -o": lambda c: [
        "solve",
        c.saved(".banach"),
        "--average",
        "-o",
        c.path("p.csv"),
    ],
    "check": lambda c: ["check", c.saved(".csv")],
    "convert": lambda c: ["convert", c.saved(".csv"), c.path("converted.parquet")],
    "analyze": lambda c: ["analyze", c.saved(".banach"), "--discount", "0.99"],
    "report": lambda c: [
        "report",
        c.saved(".banach"),
        "--discount",
        "0.99",
        "-o",
        c.path("r.html"),
    ],
    "solve POMDP": lambda c: ["solve", c.saved(".banach", "hidden"), "--tolerance", "1"],
    "learn": lambda c: ["learn", c.saved(".banach"), "--discount", "0.99", "--steps", str(c.steps)],
}


def fresh(chain):
    return banach.MarkovChain(chain.transitions)


def peak() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(call, report) -> None:
    """The first call's memory, and the quickest time of those that fit in 0.2 s."""
    before, times, memory = peak(), [], 0.0
    while sum(times) < 0.2:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
        memory = peak() - before if len(times) == 1 else memory
    report.send((min(times), memory))


def time_call(call) -> tuple[float, float]:
    ctypes.CDLL(None).malloc_trim(0)  # or the call would reuse freed memory unseen
    context = multiprocessing.get_context("fork")
    inbox, outbox = context.Pipe(duplex=False)
    worker = context.Process(target=measure, args=(call, outbox))
    worker.start()
    outbox.close()
    found = inbox.recv()
    worker.join()
    return found


def time_command(arguments: list[str]) -> tuple[float, float]:
    """Through a small process in between, because a child's peak starts at its parent's."""
    between = (
        "import resource, subprocess, sys, time; started = time.perf_counter();"
        "subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True);"
        "print(time.perf_counter() - started,"
        " resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"
    )
    command = [sys.executable, "-c", between, sys.executable, "-m", "banach", *arguments]
    seconds, memory = map(float, subprocess.check_output(command).split())
    return seconds, memory


def show(name: str, found: list[tuple[float, float]]) -> None:
    times = " | ".join(f"{seconds * 1e3:,.{2 * (seconds < 0.01)}f}" for seconds, _ in found)
    print(f"| {name} | {times} | {found[-1][1]:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--states", nargs="+", type=int, default=[100, 20_000, 200_000])
    options = parser.parse_args()
    print("| Feature |", *(f"{n:,} states, ms |" for n in options.states), "Peak, MB |")
    print("|---|" + "--:|" * (len(options.states) + 1))
    with tempfile.TemporaryDirectory() as folder:
        clinics = [Clinic(states, folder) for states in options.states]
        warming = Clinic(5_000, folder)
        for name, prepare in CALLS.items():
            if re.search(options.pattern, name):
                prepare(warming)()
                show(name, [time_call(prepare(clinic)) for clinic in clinics])
        for name, arguments in COMMANDS.items():
            if re.search(options.pattern, name := f"`banach {name}`"):
                time_command(arguments(warming))
                show(name, [time_command(arguments(clinic)) for clinic in clinics])


if __name__ == "__main__":
    main()
