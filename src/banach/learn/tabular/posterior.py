"""Posterior sampling: Strens (2000); Osband, Russo and Van Roy (2013).

Each pair's outcomes have a Dirichlet posterior. Its prior is worth one step, shared among a few
outcomes that are drawn afresh each time, so a sampled model is as sparse as the data.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import Floats, Indices
from banach.kernels.learning.layout import PLAN, VALUE, VISITS
from banach.learn.exact import optimal_q
from banach.learn.tabular.evidence import SeenMoves, with_buffer
from banach.learn.tabular.free_loops import seen_loops
from banach.learn.tabular.memory import BUFFER_STEPS, RunArrays
from banach.learn.task import Learnable, Task
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.distributions import offsets
from banach.models.objectives import Discounted, FiniteHorizon
from banach.sampling.episodes import outcome_table

_PRIOR_OUTCOMES = 2
_LEAST_STEPS_PER_LOOK = 20
_LOOKS, _PLANS = 1000, 50  # while the number of steps grows by a factor of e


def prior(task: Task, reward_range: tuple[float, float] | None) -> SeenMoves:
    if reward_range is not None:
        low, high = sorted(task.sign * float(end) for end in reward_range)
        return SeenMoves(low, high)
    if task.model is None:
        return SeenMoves(-1.0, 1.0)
    payoffs = outcome_table(task.model)[1]
    return SeenMoves(float(payoffs.min()), float(payoffs.max()))


def plan(evidence: SeenMoves, memory: RunArrays, run: int, task: Task) -> SeenMoves:
    """Unless its plan is still fresh, set the run to follow the best policy of a sampled model."""
    lane = memory.lanes[run]
    step, age = int(lane["step"]), int(lane["filled"])
    wait = min(max(_LEAST_STEPS_PER_LOOK, step // _LOOKS), BUFFER_STEPS)
    evidence = replace(evidence, due=step + wait)
    if 0 < age < min(step // _PLANS, BUFFER_STEPS - wait) and not _has_doubled(
        evidence, memory, run
    ):
        return evidence
    evidence = with_buffer(evidence, memory, run)
    rng = np.random.default_rng([int(lane["key"]), step])
    counts, sums, squares = evidence.moments
    means = sums / counts
    errors = np.sqrt(np.maximum(squares / counts - means**2, 0) / counts)
    seen = np.clip(rng.normal(means, errors), evidence.low, evidence.high)

    imagined = np.repeat(np.arange(memory.n_pairs), _PRIOR_OUTCOMES)
    pairs, successors = np.divmod(evidence.moves, len(memory.finals))
    shapes = np.append(counts, np.full(len(imagined), 1 / _PRIOR_OUTCOMES))
    outcomes = (
        np.append(pairs, imagined),
        np.append(successors, rng.integers(len(memory.finals), size=len(imagined))),
        rng.standard_gamma(shapes) + 1e-12,
        np.append(seen, rng.choice([evidence.low, evidence.high], len(imagined))),
    )
    # A sampled model may have a loop that pays for ever, and so no total.
    objective = _objective(task, memory, 1 - 1 / task.effective_horizon / 10)
    memory.staged(run, PLAN)[:] = _solve(memory, run, evidence, objective, *outcomes)
    lane["filled"] = 0
    return evidence


def _has_doubled(evidence: SeenMoves, memory: RunArrays, run: int) -> bool:
    """Whether some pair's data has, since the plan. A lucky draw must not be followed for long."""
    planned = np.bincount(evidence.moves // len(memory.finals), evidence.moments[0], memory.n_pairs)
    return bool((memory.staged(run, VISITS).sum(axis=0) > 2 * planned).any())


def estimate(evidence: SeenMoves, memory: RunArrays, run: int, task: Task) -> Floats:
    """The action values of the model with the frequencies that the run has seen.

    An untried action stays put. It pays the worst reward seen, and at most 0.
    """
    counts, sums, _ = evidence.moments
    pairs, successors = np.divmod(evidence.moves, len(memory.finals))
    owners = memory.spaces.pair_states()
    untried = np.setdiff1d(np.arange(memory.n_pairs), pairs)
    worst = np.where(np.isin(owners[untried], owners[pairs]), (sums / counts).min(initial=0), 0.0)
    if task.objective.until_end and (found := seen_loops(evidence, owners, len(memory.finals))):
        free, _, loops = found  # a fair bet that was lucky so far would seem to pay for ever
        sums = np.where(np.isin(pairs, free[loops.inside]), 0.0, sums)
    outcomes = (
        np.append(pairs, untried),
        np.append(successors, owners[untried]),
        np.append(counts, np.ones(len(untried))),
        np.append(sums / counts, worst),
    )
    objective = _objective(task, memory, 1 - 1e-7)
    return _solve(memory, run, evidence, objective, *outcomes)


def _objective(task: Task, memory: RunArrays, discount_for_total: float) -> Learnable:
    if task.horizon:
        return FiniteHorizon(task.horizon, task.discount, memory.finals)
    return Discounted(discount_for_total if task.objective.until_end else task.discount)


def _solve(
    memory: RunArrays,
    run: int,
    evidence: SeenMoves,
    objective: Learnable,
    pairs: NDArray[np.integer],
    successors: NDArray[np.integer],
    weights: Floats,
    rewards: Floats,
) -> Floats:
    """The optimal Q, as stages x pairs, of the model with these outcomes."""
    spaces, order = memory.spaces, np.argsort(pairs, kind="stable")
    owners: Indices = spaces.pair_states()
    chances = weights / np.bincount(pairs, weights)[pairs]
    means = np.bincount(pairs, chances * rewards).astype(np.float64)
    forbidden = memory.staged(run, VALUE)[0] == -np.inf
    means[forbidden] = evidence.low  # staying put for the worst reward gains nothing
    targets = np.where(forbidden[pairs], owners[pairs], successors).astype(np.uint32)
    rows = Rows(offsets(np.bincount(pairs)), targets[order], chances[order])
    labels = spaces.states, spaces.actions
    draft = Draft(*labels, owners, spaces.pair_actions.copy(), rows, means, False)
    model = assemble(draft, terminal=spaces.ended, keep_action_order=True)
    return np.where(forbidden, -np.inf, optimal_q(model, objective))
