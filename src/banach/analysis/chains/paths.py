"""Trajectories: drawing them, and how likely they are."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.analysis.arguments import as_chain, check_result_size
from banach.analysis.chains.policies import rule_at_step
from banach.analysis.chains.structure import structure_of
from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices
from banach.models.arguments import require_model
from banach.models.build.boundary import Start, start_of
from banach.models.labels import Label, Labels, encode
from banach.models.mdp import MDP
from banach.models.numbers import as_count
from banach.sampling.streams import stream_keys
from banach.sampling.walks import walks


def simulate(
    chain: Any, steps: int, start: Start = None, *, runs: int | None = None, seed: int | None = None
) -> NDArray[Any]:
    """The labels of the first state and of the state after each step; with `runs`, a row per run.

    A seed fixes the result, and asking for more steps or runs only extends it.
    """
    chain, steps = as_chain(chain), as_count(steps, "steps")
    count = 1 if runs is None else as_count(runs, "runs", least=1)
    check_result_size(count, steps + 1, "Simulate in parts, each with its own seed.")
    keys, first = stream_keys(seed, count), chain.starting(start)
    paths = walks(structure_of(chain).alias_table, first, steps, keys)
    numbered = chain.states[:] == range(len(chain.states))
    labelled = paths if numbered else chain.states.take(paths)
    return labelled[0] if runs is None else labelled


def log_probability(chain: Any, trajectory: Iterable[Label], start: Start = None) -> float:
    """The natural logarithm of the chance of these states in turn; -inf if they are impossible.

    The chance of the first state counts. To take it as given, pass it as `start`.
    """
    chain = as_chain(chain)
    path = _positions(chain.states, trajectory)
    return _log_product(chain.starting(start)[path[:1]], chain.rows.weights_at(path[:-1], path[1:]))


def episode_log_probability(
    model: MDP, policy: Any, states: Iterable[Label], actions: Iterable[Label], start: Start = None
) -> float:
    """Like `log_probability`, for states and the action taken in each, or in all but the last."""
    path = _positions(require_model(model).states, states)
    if not isinstance(actions, Iterable):
        raise ModelError(f"The actions must be a sequence, not {actions!r}.")
    taken = list(actions)
    if len(path) - len(taken) not in (0, 1):
        raise ModelError(
            f"There are {len(path):,} states and {len(taken):,} actions. "
            "Give an action for each state, or for all but the last."
        )
    chances, _ = rule_at_step(model, policy, len(taken), start)
    visited = zip(model.states.take(path).tolist(), taken, strict=False)
    pairs = np.fromiter((model.pair(state, action) for state, action in visited), np.uint32)
    first = model.start if start is None else start_of(model.states, start)
    choices = np.array([chances(step)[pair] for step, pair in enumerate(pairs)])
    moves = model.dynamics.rows.weights_at(pairs[: len(path) - 1], path[1:])
    return _log_product(first[path[:1]], choices, moves)


def _positions(states: Labels, trajectory: Any) -> Indices:
    if not isinstance(trajectory, Iterable):
        raise ModelError(f"A trajectory is a sequence of states, not {trajectory!r}.")
    listed = trajectory.tolist() if hasattr(trajectory, "tolist") else list(trajectory)
    if not listed:
        raise ModelError("The trajectory is empty. It needs at least its first state.")
    seen, codes = encode(listed, "state")
    return np.fromiter(map(states.index, seen), np.uint32)[codes]


def _log_product(*parts: Floats) -> float:
    factors = np.concatenate(parts)
    return float(np.log(factors).sum()) if factors.all() else -math.inf
