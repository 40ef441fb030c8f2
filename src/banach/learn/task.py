"""What a learner is set to do: where its experience comes from, and what it is to optimise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.table import make, read_table
from banach.formats.gymnasium.wrappers import is_vector, time_limit
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.models.numbers import as_count, as_steps_left
from banach.models.objectives import Discounted, FiniteHorizon, Total, require_objective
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
        return self.objective.discount

    @property
    def horizon(self) -> int | None:
        return self.objective.horizon

    @property
    def sign(self) -> float:
        return (-1.0 if self.negated else 1.0) if self.model is None else self.model.sign

    @cached_property
    def longest_episode(self) -> int | None:
        limits = self.episode_steps, self.horizon, time_limit(self.env)
        return min((limit for limit in limits if limit is not None), default=None)

    @property
    def effective_horizon(self) -> float:
        """Roughly how many steps ahead matter."""
        if self.objective.until_end:
            return 100.0
        return min(self.horizon or math.inf, 1 / max(1 - self.discount, 1e-16))


def task_of(
    source: Any, objective: Any, episode_steps: int | None, approximate: bool = False
) -> Task:
    """Check a learner's first arguments, and choose a limit for episodes that may never end."""
    goal = learnable(objective)
    model, env = model_and_environment(source, approximate)
    known = source.mdp if isinstance(source, POMDP) else model
    if goal.until_end and known is not None and not can_end(known):
        raise ModelError(
            "Learners take Total only where episodes end, and no terminal state can be reached "
            "from this model's start. Use Discounted or FiniteHorizon."
        )
    if episode_steps is not None:
        episode_steps = as_steps(episode_steps, "episode_steps", 1)
    elif goal.horizon is None and time_limit(env) is None:
        if goal.until_end:
            episode_steps = max(10_000, 0 if model is None else 10 * len(model.states))
        else:
            episode_steps = min(max(100, round(10 / (1 - goal.discount))), MOST_STEPS)
    task = Task(model, env, goal, episode_steps, isinstance(source, POMDP) and source.minimize)
    if task.horizon and task.longest_episode != task.horizon:
        raise ModelError(
            f"Episodes are cut after {task.longest_episode:,} steps, so the last decisions of a "
            f"horizon of {task.horizon:,} would never be met. Raise episode_steps or the "
            "environment's max_episode_steps, or shorten the horizon."
        )
    return task


def learnable(objective: Any) -> Learnable:
    if getattr(objective, "per_step", False):
        raise ModelError(
            "Learners do not take Average. Use Discounted with a discount near 1, "
            "FiniteHorizon or, where episodes end, Total."
        )
    kinds: tuple[type[Learnable], ...] = Discounted, FiniteHorizon, Total
    return require_objective(objective, *kinds)


def model_and_environment(source: Any, approximate: bool = False) -> tuple[MDP | None, Any]:
    """A model alone; or an environment, with its exact model if it has one.

    A computed model is stored, for exact scores. If it is too large, it is only stepped.
    A POMDP is stepped too, and shows its last observation, or to `approximate` learners its belief.
    Those also take a vector environment.
    """
    if isinstance(source, POMDP):
        require("gymnasium", "gym")
        from banach.sampling.gymnasium import LabelledPOMDPEnv, POMDPEnv

        require_a_step(source.mdp)
        live = POMDP.of_rows(
            starting_live(source.mdp), source.observations, source.sights, source.payoffs
        )
        return None, POMDPEnv(live, beliefs=True) if approximate else LabelledPOMDPEnv(live)
    if isinstance(source, ComputedMDP) and not worth_storing(source):
        require("gymnasium", "gym")
        from banach.sampling.gymnasium import VariablesEnv

        return None, VariablesEnv(source)
    if isinstance(source, MDP):
        require_a_step(model := source.store())
        return model, None
    env = make(source) if isinstance(source, str) else source
    if approximate and is_vector(env):
        return None, env
    if not hasattr(env, "step") or not isinstance(env, require("gymnasium", "gym").Env):
        raise ModelError(
            "Experience must come from an MDP, or from a single Gymnasium environment or its id, "
            f"not from a {type(env).__name__}."
        )
    try:
        return read_table(env, heed_taxi=approximate), env
    except ModelError:
        return None, env


def require_a_step(model: MDP) -> None:
    if model.dynamics.terminal()[model.start > 0].all():
        raise ModelError("The model starts in a terminal state, so no step can be taken.")


def starting_live(model: MDP) -> MDP:
    """Episodes that would begin in a terminal state have no step to learn from."""
    live = np.where(model.dynamics.terminal(), 0.0, model.start)
    return replace(model, start=live / live.sum())


def as_steps(count: Any, name: str, least: int = 0) -> int:
    steps = as_count(count, name, least)
    if steps > MOST_STEPS:
        raise ModelError(f"`{name}` can be at most {MOST_STEPS:,}, not {count!r}.")
    return steps


def check_steps_left(steps_left: Any, horizon: int | None) -> None:
    if steps_left is not None:
        as_steps_left(steps_left, horizon)


def refuse_final_values(objective: Learnable) -> None:
    """For a problem without a model."""
    if objective.final_values is not None:
        raise ModelError("final_values need a model's states. Add them to the last reward instead.")


def can_end(model: MDP) -> bool:
    """Whether some actions may lead from the start to a terminal state."""
    operator = SparseOperator(model.dynamics, 1.0)
    return bool((operator.graph.reached(model.start > 0) & operator.terminal).any())
