"""Empowerment: the most that an agent's actions can tell of where it ends up."""

from itertools import pairwise

import numpy as np

from banach.analysis.arguments import as_subset
from banach.analysis.information.terms import nats_per_unit, row_sums
from banach.analysis.labelled import Labelled
from banach.errors import ModelError, NotConverged
from banach.kernels import capacity as kernels
from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.models.arguments import require_model
from banach.models.build.boundary import Terminal
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.models.numbers import as_between, as_count

MAX_STEPS = 1000
MAX_SEQUENCES = 2**20
"""The most action sequences from one state."""
MAX_OUTCOMES = 2**25
"""The most (sequence, state reached) combinations from one state."""
MAX_TOTAL = 2**26
"""The most action sequences from all the states together, beyond one step."""

_REMEMBERED = 1 << 16
_REMEDY = "Ask for fewer steps"


def empowerment(
    model: MDP, steps: int = 1, *, states: Terminal = None, tolerance: float = 1e-6, base: float = 2
) -> Labelled:
    """For each state, the capacity of the channel from `steps` actions to the state reached.

    The actions are fixed in advance. Each is one that is allowed in some state where the agent may
    then be; in a state that does not allow it, or has ended, the agent stays where it is.

    Args:
        states: Those to compute it for, or a predicate. Default: all.
        tolerance: The most by which a result may fall short. None is too high.
    """
    model, steps = require_model(model), as_count(steps, "steps", least=1)
    unit, tolerance = nats_per_unit(base), as_between(tolerance, "tolerance", 1e-12, 1)
    names, chosen = model.states, np.arange(len(model.states), dtype=np.uint32)
    if states is not None:
        chosen = chosen[as_subset(names, states, "chosen")]
        names = Labels(names.take(chosen).tolist(), "state")
    if steps > 1:
        _check_size(model, steps, chosen)
    return Labelled(_capacities(model, steps, chosen, tolerance * unit) / unit, names)


def _check_size(model: MDP, steps: int, chosen: Indices) -> None:
    """Count each state's sequences, short of those that mix actions of different states."""
    if steps > MAX_STEPS:
        raise ModelError(f"Empowerment is limited to {MAX_STEPS:,} steps. {_REMEDY}.")
    rows, owners = model.dynamics.rows, model.pair_states()
    counts = np.maximum(np.diff(model.dynamics.first_pair), 1).astype(np.float64)
    for done in range(2, steps + 1):
        onward = np.maximum.reduceat(counts[rows.columns], rows.starts[:-1].astype(np.intp))
        counts = np.clip(row_sums(owners, onward, len(counts)), 1, 2 * MAX_SEQUENCES)
        if counts[chosen].max() > MAX_SEQUENCES:
            raise ModelError(
                f"From state {model.states[chosen[counts[chosen].argmax()]]!r} there are too many "
                f"sequences of {steps} actions to enumerate: over {MAX_SEQUENCES:,}. "
                f"{_REMEDY}, {done - 1} at most."
            )
        if counts[chosen].sum() > MAX_TOTAL:
            raise ModelError(
                f"Over all the states there are too many sequences of {steps} actions to "
                f"enumerate: over {MAX_TOTAL:,}. {_REMEDY}, {done - 1} at most, "
                "or name some `states`."
            )


def _scratch(model: MDP, steps: int) -> tuple[kernels.Channel, kernels.BlahutArimoto]:
    """Room for the largest channel allowed. Only the part that is used takes up memory."""
    first_pair, rows, *_ = model.dynamics
    if steps == 1:
        inputs = int(np.diff(first_pair).max()) + 3
        entries = int(np.diff(rows.starts[first_pair]).max()) + 3
    else:
        inputs, entries = 3 * MAX_SEQUENCES, MAX_OUTCOMES
    weights, actions = np.empty(entries), len(model.actions)
    channel = kernels.Channel(
        np.empty(inputs, np.uint32),
        np.empty(entries, np.uint32),
        weights,
        weights.view(np.uint64),
        np.empty(4 * inputs, np.uint64),
        np.full(len(model.states), NONE, np.uint32),
        np.full(actions, NONE, np.uint32),
        np.empty(actions, np.uint32),
    )
    known = np.zeros(_REMEMBERED, np.uint64), np.empty(_REMEMBERED)
    progress = np.zeros(32)  # long enough not to share a cache line with another thread's
    search = kernels.BlahutArimoto(
        np.empty(4 * inputs + 32), np.empty(len(model.states)), progress, *known
    )
    return channel, search


def _capacities(model: MDP, steps: int, chosen: Indices, tolerance: float) -> Floats:
    first_pair, rows, *_ = model.dynamics
    process = kernels.Process(first_pair, model.pair_actions, *rows)
    cuts = even_cuts(len(chosen), 20 * len(rows.columns) * min(steps, 10) ** 4)
    jobs = [(begin, end, _scratch(model, steps)) for begin, end in pairwise(cuts)]
    capacities = np.empty(len(chosen))

    def advance(part: int, _: int) -> tuple[int, int]:
        begin, end, scratch = jobs[part]
        task = chosen, steps, tolerance, process
        return kernels.find_capacities(begin, end, *task, *scratch, capacities)

    while jobs:
        reached = in_parallel(advance, list(range(len(jobs) + 1)))
        for position, fault in reached:
            if fault == kernels.TOO_LARGE:
                raise ModelError(
                    f"From state {model.states[chosen[position]]!r}, sequences of {steps} actions "
                    f"have too many outcomes to enumerate: over {MAX_OUTCOMES:,}. {_REMEDY}."
                )
            if fault == kernels.STUCK:
                raise NotConverged(
                    f"The bounds on the empowerment of state {model.states[chosen[position]]!r} "
                    f"did not meet in {kernels.MOST_ITERATIONS:,} iterations. Raise the tolerance."
                )
        moved = zip(reached, jobs, strict=True)
        jobs = [(begin, end, scratch) for (begin, _), (_, end, scratch) in moved if begin < end]
    return capacities
