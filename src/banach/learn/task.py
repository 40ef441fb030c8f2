"""What a learner is set to do: where its experience comes from, and what it is to optimise."""

import math
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.extras import require as require_extra
from banach.formats.gymnasium import from_gymnasium, make
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.models.numbers import as_count
from banach.models.objectives import Average, Discounted, FiniteHorizon, Total, require_objective
from banach.models.pomdp.model import POMDP
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.footprint import worth_storing

Learnable = Discounted | FiniteHorizon | Total

MOST_STEPS = 2**53
"""Counts are kept in float64."""


@dataclass(frozen=True)
class Task:
    """A problem as every learner sees it."""

    model: MDP | None
    """The truth to score against, where it is known."""
    env: Any
    """The Gymnasium environment that is stepped, or None if the model is sampled."""
    objective: Learnable
    episode_steps: int | None
    """When the learner cuts an episode short and begins again."""
    negated: bool = False
    """Whether the environment's rewards stand for a POMDP's costs."""

    @property
    def discount(self) -> float:
        return 1.0 if isinstance(self.objective, Total) else self.objective.discount

    @property
    def horizon(self) -> int | None:
        return self.objective.horizon if isinstance(self.objective, FiniteHorizon) else None

    @property
    def sign(self) -> float:
        return (-1.0 if self.negated else 1.0) if self.model is None else self.model.sign

    @property
    def longest_episode(self) -> int | None:
        limits = self.episode_steps, self.horizon, time_limit(self.env)
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def foresight(self) -> float:
        """Roughly how many steps ahead matter."""
        if isinstance(self.objective, Total):
            return 100.0
        return min(self.horizon or math.inf, 1 / max(1 - self.discount, 1e-16))


def task_of(source: Any, objective: Any, episode_steps: int | None, beliefs: bool = False) -> Task:
    """Check a learner's first arguments, and choose a limit for episodes that may never end."""
    goal = learnable(objective)
    model, env = model_and_environment(source, beliefs)
    hidden = source.mdp if isinstance(source, POMDP) else None
    if isinstance(goal, Total) and (known := model or hidden) is not None:
        _check_ends(known)
    if episode_steps is not None:
        episode_steps = as_steps(episode_steps, "episode_steps", 1)
    elif time_limit(env) is None and isinstance(goal, Discounted):
        episode_steps = min(max(100, round(10 / (1 - goal.discount))), MOST_STEPS)
    elif time_limit(env) is None and isinstance(goal, Total):
        episode_steps = max(10_000, 0 if model is None else 10 * len(model.states))
    task = Task(model, env, goal, episode_steps, hidden is not None and hidden.minimize)
    if task.horizon and task.longest_episode != task.horizon:
        raise ModelError(
            f"Episodes are cut after {task.longest_episode:,} steps, so the last decisions of a "
            f"horizon of {task.horizon:,} would never be met. Raise episode_steps or the "
            "environment's max_episode_steps, or shorten the horizon."
        )
    return task


def learnable(objective: Any) -> Learnable:
    if isinstance(objective, Average):
        raise ModelError(
            "Learners do not take Average. Use Discounted with a discount near 1, "
            "FiniteHorizon or, where episodes end, Total."
        )
    kinds: tuple[type[Learnable], ...] = Discounted, FiniteHorizon, Total
    return require_objective(objective, *kinds)


def model_and_environment(source: Any, beliefs: bool = False) -> tuple[MDP | None, Any]:
    """A model alone; or an environment, with its exact model if it has one.

    A computed model is stored, for exact scores. If it is too large, it is only stepped.
    A POMDP is stepped too, and shows its last observation, or with `beliefs` its belief.
    """
    if isinstance(source, POMDP):
        require_extra("gymnasium", "gym")
        from banach.sampling.gymnasium import LabelledPOMDPEnv, POMDPEnv

        require_a_step(source.mdp)
        live = POMDP.of_rows(
            starting_live(source.mdp), source.observations, source.emissions, source.payoffs
        )
        return None, POMDPEnv(live, beliefs=True) if beliefs else LabelledPOMDPEnv(live)
    if isinstance(source, ComputedMDP):
        if not worth_storing(source):
            require_extra("gymnasium", "gym")
            return None, import_module("banach.sampling.gymnasium").VariablesEnv(source)
        source = source.store()
    if isinstance(source, MDP):
        require_a_step(source)
        return source, None
    env = environment(source)
    try:
        return from_gymnasium(env), env
    except ModelError:
        return None, env


def require_a_step(model: MDP) -> None:
    if model.dynamics.terminal()[model.start > 0].all():
        raise ModelError("The model starts in a terminal state, so no step can be taken.")


def starting_live(model: MDP) -> MDP:
    """Episodes that would begin in a terminal state have no step to learn from."""
    live = np.where(model.dynamics.terminal(), 0.0, model.start)
    return replace(model, start=live / live.sum())


def environment(source: Any) -> Any:
    env = make(source) if isinstance(source, str) else source
    if not hasattr(env, "step") or not isinstance(env, require_extra("gymnasium", "gym").Env):
        raise ModelError(
            "Experience must come from an MDP, or from a single Gymnasium environment or its id, "
            f"not from a {type(env).__name__}."
        )
    return env


def time_limit(env: Any) -> int | None:
    """The most steps that an environment's `TimeLimit` wrappers allow."""
    limits = []
    while env is not None:
        limits.append(vars(env).get("_max_episode_steps"))
        env = None if env is env.unwrapped else env.env
    return min((limit for limit in limits if limit), default=None)


def as_steps(count: Any, name: str, least: int = 0) -> int:
    steps = as_count(count, name, least)
    if steps > MOST_STEPS:
        raise ModelError(f"`{name}` can be at most {MOST_STEPS:,}, not {count!r}.")
    return steps


def check_steps_left(steps_left: Any, horizon: int | None) -> None:
    if steps_left is None:
        return
    if horizon is None:
        raise ModelError("steps_left goes with FiniteHorizon.")
    if not 1 <= as_count(steps_left, "steps_left") <= horizon:
        raise ModelError(f"steps_left must be from 1 to {horizon}, not {steps_left!r}.")


def refuse_final_values(objective: Learnable) -> None:
    """For a problem without a model."""
    if isinstance(objective, FiniteHorizon) and objective.final_values is not None:
        raise ModelError("final_values need a model's states. Add them to the last reward instead.")


def can_end(model: MDP) -> bool:
    """Whether some actions may lead from the start to a terminal state."""
    operator = SparseOperator(model.dynamics, 1.0)
    return bool((operator.graph.reached(model.start > 0) & operator.terminal).any())


def _check_ends(model: MDP) -> None:
    if not can_end(model):
        raise ModelError(
            "Learners take Total only where episodes end, and no terminal state can be reached "
            "from this model's start. Use Discounted or FiniteHorizon."
        )
