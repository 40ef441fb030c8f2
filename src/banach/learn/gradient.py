"""The exact policy gradient of a finite model, and how well each estimator finds it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from banach.analysis.chains.policies import marginals, pair_occupancy
from banach.analysis.labelled import Labelled
from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.lazy import pd
from banach.learn import exact
from banach.learn.approximate.actions import Categorical
from banach.learn.approximate.classes import Tabular
from banach.learn.approximate.estimators import advantages, discounts, to_go
from banach.learn.approximate.interface import Interface, by_state, interface_of
from banach.learn.approximate.rollouts import Batch, Rollouts
from banach.learn.approximate.vector_envs import SampledVectorEnv
from banach.learn.task import Learnable, Task, learnable, task_of
from banach.models.arguments import require_model
from banach.models.build.matrices import floats
from banach.models.mdp import MDP
from banach.models.numbers import as_between, as_count, read_only
from banach.models.policies import StochasticPolicy
from banach.planning.arguments import final_values, finite_values
from banach.planning.bellman.sparse import SparseOperator
from banach.sampling.streams import stream_keys

_NEGLIGIBLE = 1e-6  # the discount at which an episode is cut
_NUMBERS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class PolicyGradient:
    """A policy's value and its exact gradient, in the model's own sign."""

    value: float
    """At the start."""
    gradient: Labelled
    """Of that value in the parameters: states x actions."""
    policy: StochasticPolicy


@dataclass(frozen=True, repr=False)
class EstimatorReport:
    """How each estimator of the gradient did, beside the truth."""

    exact: PolicyGradient
    means: dict[str, Labelled]
    """Each estimator's mean over the episodes."""
    variances: dict[str, Labelled]
    """Of its estimate from one episode."""
    episodes: int

    def to_frame(self) -> "pd.DataFrame":
        """`bias` is the distance from mean to truth. Chance alone gives about `standard_error`."""
        variances = np.array([variance.sum() for variance in self.variances.values()])
        columns = {
            "bias": [np.linalg.norm(mean - self.exact.gradient) for mean in self.means.values()],
            "standard_error": np.sqrt(variances / self.episodes),
            "variance": variances,
        }
        return pd.DataFrame(columns, pd.Index(list(self.means), name="estimator"))

    def __repr__(self) -> str:
        return self.to_frame().to_string(float_format="{:.4g}".format)


def policy_gradient(
    model: MDP, objective: Learnable, parameters: Any = None, *, form: str = "softmax"
) -> PolicyGradient:
    """The gradient of the start value for a `Tabular(form)` policy, by the policy gradient theorem.

    `parameters` is states x actions, the same at every step. By default the policy is uniform.
    """
    return _exact(require_model(model), learnable(objective), parameters, form)[0]


def gradient_estimators(
    model: MDP,
    objective: Learnable,
    parameters: Any = None,
    *,
    form: str = "softmax",
    episodes: int = 10_000,
    critic: Any = None,
    trace_decay: float = 0.0,
    seed: int | None = 0,
) -> EstimatorReport:
    """Measure each estimator's bias and variance against `policy_gradient`, on the same episodes.

    `critic` gives the values that serve as the baseline and in the advantage, whose lambda is
    `trace_decay`. By default they are the policy's true values.
    """
    model, goal = require_model(model), learnable(objective)
    episodes = as_count(episodes, "episodes", 2)
    trace = as_between(trace_decay, "trace_decay", 0, 1)
    truth, values, logits, stretch = _exact(model, goal, parameters, form)
    if critic is not None:
        values = np.broadcast_to(finite_values(model, critic, "critic", default=0.0), values.shape)
    cut = None
    if goal.horizon is None and 0 < goal.discount < 1:
        cut = math.ceil(math.log(_NEGLIGIBLE, goal.discount))
    task = task_of(model, goal, cut)
    interface = interface_of(task, None, Tabular())
    rng = np.random.default_rng(stream_keys(seed, 1))
    # Episodes that would begin in a terminal state are not played. They contribute nothing.
    scale = model.sign * model.start[~model.ended].sum() * stretch
    n_states, n_actions = logits.shape
    sums: dict[str, Floats] = {}
    for batch in _episodes(task, interface, logits, episodes, rng):
        steps, lanes = batch.flat(), np.nonzero(batch.active)[1]
        states = steps.rows[:, 0].astype(np.intp)
        taken = interface.actions.likelihood(
            logits[states], np.zeros(0), steps.masks, steps.actions
        )
        cells = (lanes * n_states + states)[:, None] * n_actions + np.arange(n_actions)
        for name, weights in _weights(batch, task, values, model.sign * truth.value, trace).items():
            slopes = taken.slopes(weights[batch.active], 0.0)[0]
            each = np.bincount(cells.ravel(), slopes.ravel(), batch.active.shape[1] * logits.size)
            errors = scale * each.reshape(-1, *logits.shape) - np.asarray(truth.gradient)
            sums[name] = sums.get(name, 0.0) + np.array([errors.sum(0), (errors**2).sum(0)])
    means, variances, axes = {}, {}, (model.states, model.actions)
    for name, (total, squares) in sums.items():
        means[name] = Labelled(read_only(truth.gradient + total / episodes), *axes)
        spread = np.maximum(squares - total**2 / episodes, 0)
        variances[name] = Labelled(read_only(spread / (episodes - 1)), *axes)
    read_only(truth.gradient)
    return EstimatorReport(truth, means, variances, episodes)


def _episodes(
    task: Task, interface: Interface, logits: Floats, count: int, rng: np.random.Generator
) -> Iterator[Batch]:
    def choose(rows: Floats, masks: Any) -> Any:
        return interface.actions.sample(logits[rows[:, 0].astype(np.intp)], np.zeros(0), masks, rng)

    assert task.model is not None
    each = max(logits.size, (task.longest_episode or 1) * logits.shape[1])
    most = max(1, _NUMBERS_AT_ONCE // each)
    for first in range(0, count, most):
        rollouts = Rollouts(task, interface, min(most, count - first), episodic=True)
        rollouts.envs = SampledVectorEnv(task.model, rollouts.lanes)
        rollouts.begin(int(rng.integers(2**62)))
        batch = rollouts.collect(choose, math.inf, math.inf)
        assert batch is not None
        yield batch


def _weights(
    batch: Batch, task: Task, values: Floats, constant: float, trace_decay: float
) -> dict[str, Floats]:
    def value_of(rows: Floats) -> Floats:
        places = rows.astype(np.intp)
        return np.asarray(values[places[..., 1] - 1 if task.horizon else 0, places[..., 0]])

    here, there = value_of(batch.rows), value_of(batch.next_rows)
    returns = to_go(batch.rewards, batch.over, task.discount)
    fading = discounts(batch, task.discount)
    return {
        "whole_return": np.broadcast_to(returns[0], returns.shape),
        "reward_to_go": fading * returns,
        "constant_baseline": fading * (returns - constant),
        "value_baseline": fading * (returns - here),
        "actor_critic": fading * advantages(batch, here, there, task.discount, trace_decay),
        "undiscounted_visits": advantages(batch, here, there, task.discount, 1.0),
    }


def _exact(
    model: MDP, objective: Learnable, parameters: Any, form: str
) -> tuple[PolicyGradient, Floats, Floats, Floats]:
    """Also the values by stage, to be maximised; the logits; and their slopes in the parameters."""
    weighted, owners = Tabular(form).form == "weights", model.pair_states()
    allowed = by_state(model, np.ones(len(owners), bool))
    table = _parameters(model, parameters, allowed, weighted)
    with np.errstate(divide="ignore"):
        logits = np.log(table) if weighted else table
    usable = allowed | model.ended[:, None]
    chances = Categorical(np.arange(len(model.actions))).chances(logits, usable)
    policy = StochasticPolicy(model, chances[owners, model.pair_actions])
    values = exact.policy_values(model, policy, objective)
    horizon, discount = objective.horizon, objective.discount
    if horizon:
        visits = np.asarray(marginals(model, policy, horizon))[::-1]
        visits = visits * discount ** np.arange(horizon)[::-1, None]
        later = np.vstack([final_values(model, objective), values[:-1]])
    else:
        visits, later = np.asarray(pair_occupancy(model, policy, discount))[None], values
    if not (np.isfinite(visits).all() and np.isfinite(values).all()):
        raise ModelError("This policy may never end, so its total has no gradient. Use Discounted.")
    operator, gains = SparseOperator(model.dynamics, discount), np.zeros(len(owners))
    for seen, now, then in zip(visits, values, later, strict=True):
        gains += np.bincount(owners, seen)[owners] * (operator.q(then)[0] - now[owners])
    slopes = 1 / (table * usable).sum(axis=1, keepdims=True) if weighted else chances
    gradient = model.sign * slopes * by_state(model, gains) + 0.0
    value = model.sign * float(exact.start_value(model, values[-1]))
    stretch = 1 / np.where(weighted & (table > 0), table, 1.0)
    truth = PolicyGradient(value, Labelled(gradient, model.states, model.actions), policy)
    return truth, values, logits, stretch


def _parameters(model: MDP, given: Any, allowed: Any, weighted: bool) -> Floats:
    if given is None:
        return np.ones(allowed.shape)
    table = floats(given, "parameters")
    if table.shape != allowed.shape:
        raise ModelError(
            f"`parameters` must be states x actions, {allowed.shape}, not {table.shape}."
        )
    table = np.where(allowed, table, 1.0)
    sound = np.isfinite(table).all(axis=1)
    if weighted:
        sound &= (table >= 0).all(axis=1) & ((table > 0) & allowed).any(axis=1)
    if not (sound := sound | model.ended).all():
        rule = "finite, at least 0 and not all 0" if weighted else "finite"
        raise ModelError(f"The parameters of {model.states[int(sound.argmin())]!r} must be {rule}.")
    return table
