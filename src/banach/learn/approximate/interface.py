"""What a learner sees of a problem, and what it can do there."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from banach.analysis.arguments import check_result_size
from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.spaces import spaces_of
from banach.formats.gymnasium.wrappers import is_vector
from banach.learn.approximate import observations as seen
from banach.learn.approximate.actions import Categorical, Distribution, distribution_over
from banach.learn.approximate.classes import Linear, PolicyClass, Tabular
from banach.learn.approximate.observations import Array, Observations
from banach.learn.task import Task, refuse_final_values, task_of
from banach.models.labels import END
from banach.models.mdp import MDP

_MOST_INDICATORS = 1000
_MOST_DEFAULT_ROWS = 1_000_000


@dataclass(frozen=True)
class Interface:
    policy: PolicyClass
    observations: Observations
    actions: Distribution
    model: MDP | None
    """With a model, observations and actions are positions in its labels."""

    @cached_property
    def masks(self) -> Array | None:
        """States x actions, where a model forbids some. A terminal state allows all."""
        if (model := self.model) is None:
            return None
        masks = by_state(model, np.ones(len(model.pair_actions), bool))
        masks[model.dynamics.terminal()] = True
        return None if masks.all() else masks


def by_state(model: MDP, by_pair: Array) -> Array:
    """The last axis becomes states x actions, with 0 where there is no pair."""
    shape = len(model.states), len(model.actions)
    check_result_size(*shape, "These learners score every action in every state.")
    table = np.zeros(by_pair.shape[:-1] + shape, by_pair.dtype)
    table[..., model.dynamics.pair_states(), model.pair_actions] = by_pair
    return table


def posed(source: Any, objective: Any, episode_steps: int | None, episodic: bool) -> Task:
    """`task_of`, for learners that know a model's states and actions only by their positions."""
    task = task_of(source, objective, episode_steps, approximate=True)
    if is_vector(source) and not episodic and episode_steps is None:
        # Cutting idles a lane until it ends by itself, so it is done only where it is needed.
        task = replace(task, episode_steps=None)
    if task.env is not None and task.model is not None and not _aligned(task.model, task.env):
        task = replace(task, model=None)
    if task.model is None:
        refuse_final_values(task.objective)
    return task


def _aligned(model: MDP, env: Any) -> bool:
    discrete = require("gymnasium", "gym").spaces.Discrete
    states, actions = len(model.states) - 1, len(model.actions)
    return (
        spaces_of(env) == (discrete(states), discrete(actions))
        and model.states == [*range(states), END]
        and model.actions == range(actions)
    )


def interface_of(task: Task, policy: Any, otherwise: PolicyClass) -> Interface:
    """With no policy class given, a table where one will do, and `otherwise` elsewhere."""
    if not isinstance(policy, PolicyClass | None):
        raise ModelError(f"`policy` must be Tabular(), Linear() or Network(); not {policy!r}.")
    features = policy.features if isinstance(policy, Linear) else None
    function = features if callable(features) else None
    actions: Distribution
    if (model := task.model) is not None:
        actions, policy = Categorical(np.arange(len(model.actions))), policy or Tabular()
        few = features is None and len(model.states) <= _MOST_INDICATORS
        indexed = few or isinstance(policy, Tabular)
        observations = seen.by_position(model) if indexed else seen.by_numbers(model, function)
    else:
        space, action_space = spaces_of(task.env)
        actions = distribution_over(action_space)
        if function is None:
            observations = seen.of_space(space)
        else:
            observations = seen.unbounded(len(seen.flattened(function(_first(task.env)))), function)
        rows = np.log(observations.high - observations.low + 1).sum()
        small = observations.whole.all() and rows <= np.log(_MOST_DEFAULT_ROWS)
        policy = policy or (Tabular() if small else otherwise)
    if policy == Tabular("weights", stack=policy.stack) and not isinstance(actions, Categorical):
        raise ModelError('Tabular("weights") needs discrete actions, and these are in a Box.')
    observations = replace(observations, stack=policy.stack, horizon=task.horizon)
    return Interface(policy, observations, actions, model)


def _first(env: Any) -> Any:
    """A real observation, since features need not be defined all over the space."""
    observation = env.reset(seed=0)[0]
    if not is_vector(env):
        return observation
    iterate = require("gymnasium.vector.utils", "gym").iterate
    return next(iter(iterate(env.observation_space, observation)))
