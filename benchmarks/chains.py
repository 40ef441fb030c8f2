"""Time chain analysis, against QuantEcon where it can run: python chains.py [CASE ...].

Our time covers building the chain from a matrix and answering, with kernels already compiled.
`error` is the total distance from a closed form or QuantEcon's answer, or else the total residual.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

import banach
from banach import MarkovChain, chains, information


class Outcome(NamedTuple):
    ours: float
    peer: float = np.nan
    error: float = np.nan


def timed(task: Callable[[], Any], repeats: int) -> tuple[float, Any]:
    times = []
    for _ in range(repeats):
        begin = time.perf_counter()
        result = task()
        times.append(time.perf_counter() - begin)
    return min(times), result


def stochastic(successors: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    size, width = successors.shape
    weights = np.broadcast_to(weights / weights.sum(axis=-1, keepdims=True), successors.shape)
    parts = weights.flatten(), successors.ravel(), np.arange(size + 1) * width
    matrix = sparse.csr_array(parts, shape=(size, size))
    matrix.sum_duplicates()
    return matrix


def dense(size: int) -> np.ndarray:
    weights = np.random.default_rng(0).random((size, size))
    return weights / weights.sum(axis=1, keepdims=True)


def random_sparse(size: int, width: int = 10) -> sparse.csr_array:
    rng = np.random.default_rng(0)
    return stochastic(rng.integers(size, size=(size, width)), rng.random((size, width)))


def birth_death(size: int) -> sparse.csr_array:
    successors = np.clip(np.arange(size)[:, None] + [-1, 0, 1], 0, size - 1)
    return stochastic(successors, np.random.default_rng(0).uniform(0.2, 0.4, (size, 3)))


def tandem_queues(size: int, arrival: float = 0.3) -> sparse.csr_array:
    side = round(size**0.5)
    state = np.arange(side * side)
    first, second = np.divmod(state, side)
    moves = [
        np.where(first < side - 1, state + side, state),
        np.where((first > 0) & (second < side - 1), state - side + 1, state),
        np.where(second > 0, state - 1, state),
    ]
    return stochastic(np.stack(moves, axis=1), np.array([arrival, 0.32, 0.34]))


def drifting_cube(size: int) -> sparse.csr_array:
    side = round(size ** (1 / 3))
    moves = np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]
    cells = np.indices((side,) * 3).reshape(3, -1, 1) + moves.T[:, None]
    successors = np.ravel_multi_index(tuple(cells), (side,) * 3, mode="clip")
    return stochastic(successors, np.random.default_rng(0).uniform(0.5, 1, successors.shape))


def stationary(build: Callable[[int], Any], size: int, race: bool = False) -> Outcome:
    chains.stationary(build(min(size, 4000)))
    matrix = build(size)
    ours, answer = timed(lambda: chains.stationary(MarkovChain(matrix)), 3 if race else 2)
    if not race:
        return Outcome(ours, error=np.abs(answer[:] @ matrix - answer).sum())
    import quantecon

    def peer(matrix: Any) -> np.ndarray:
        return quantecon.MarkovChain(matrix).stationary_distributions[0]

    peer(build(64))
    theirs, reference = timed(partial(peer, matrix), 1)
    return Outcome(ours, theirs, np.abs(answer - reference).sum())


def simulation(build: Callable[[int], Any], size: int, runs: int) -> Outcome:
    """Ten million steps in all."""
    import quantecon

    matrix, steps = build(size), 10**7 // runs
    ours, _ = timed(lambda: chains.simulate(MarkovChain(matrix), steps, 0, runs=runs, seed=1), 3)
    options = {"init": 0, "num_reps": runs, "random_state": np.random.default_rng(1)}
    theirs, _ = timed(lambda: quantecon.MarkovChain(matrix).simulate(steps + 1, **options), 3)
    return Outcome(ours, theirs)


def slippery_grid(side: int, varied: bool) -> banach.MDP:
    """A fifth of the moves are blocked. With `varied`, no two states slip alike."""
    rng = np.random.default_rng(0)
    states, actions = np.divmod(np.arange(4 * side * side), 4)
    heading = (actions[:, None] + [0, 1, 3]) % 4
    row = np.clip(states[:, None] // side + np.array([-1, 0, 1, 0])[heading], 0, side - 1)
    column = np.clip(states[:, None] % side + np.array([0, 1, 0, -1])[heading], 0, side - 1)
    walls = rng.random(side * side) < 0.2
    successors = np.where(walls[row * side + column], states[:, None], row * side + column)
    slip = (rng.uniform(0.02, 0.33, side * side) if varied else np.full(side * side, 0.1))[states]
    weights = np.stack([1 - 2 * slip, slip, slip], axis=1)
    parts = weights.ravel(), successors.ravel(), np.arange(len(states) + 1) * 3
    matrix = sparse.csr_array(parts, shape=(len(states), side * side))
    return banach.from_pairs(states, actions, matrix, np.zeros(len(states)))


def empowerment(side: int, steps: int, varied: bool) -> Outcome:
    information.empowerment(slippery_grid(3, varied), steps)
    model = slippery_grid(side, varied)
    return Outcome(timed(lambda: information.empowerment(model, steps), 1)[0])


CASES: dict[str, Callable[[], Outcome]] = {
    "dense-2000": partial(stationary, dense, 2000, race=True),
    "random-5000": partial(stationary, random_sparse, 5000, race=True),
    "birth-death-5000": partial(stationary, birth_death, 5000, race=True),
    "queues-5041": partial(stationary, tandem_queues, 5041, race=True),
    "birth-death-million": partial(stationary, birth_death, 10**6),
    "random-million": partial(stationary, random_sparse, 10**6),
    "random-3-million": partial(stationary, partial(random_sparse, width=3), 10**6),
    "queues-million": partial(stationary, tandem_queues, 10**6),
    "light-queues-million": partial(stationary, partial(tandem_queues, arrival=0.1), 10**6),
    "cube-million": partial(stationary, drifting_cube, 10**6),
    "simulate-dense-3": partial(simulation, dense, 3, 1),
    "simulate-dense-1000": partial(simulation, dense, 1000, 1),
    "simulate-random-5000": partial(simulation, random_sparse, 5000, 1),
    "simulate-random-million": partial(simulation, random_sparse, 10**6, 1),
    "simulate-birth-death": partial(simulation, birth_death, 5000, 1),
    "simulate-1000-runs": partial(simulation, random_sparse, 5000, 1000),
    "empowerment-million": partial(empowerment, 1000, 1, varied=False),
    "empowerment-varied-million": partial(empowerment, 1000, 1, varied=True),
    "empowerment-4-steps-2500": partial(empowerment, 50, 4, varied=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Any of {', '.join(CASES)}.")
    print(f"{'case':28}{'ours, s':>10}{'QuantEcon, s':>14}{'ratio':>9}{'error':>10}")
    for name in parser.parse_args().cases or CASES:
        ours, peer, error = CASES[name]()
        line = f"{name:28}{ours:10.4f}{peer:14.4f}{peer / ours:9.1f}{error:10.1e}"
        print(line.replace("nan", "  -"), flush=True)


if __name__ == "__main__":
    main()
