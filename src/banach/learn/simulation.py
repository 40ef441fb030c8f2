"""Trajectories under a policy, as a table of logged steps."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.kernels.learning.layout import CELL, OVER, REWARD, SUCCESSOR
from banach.learn.pomdp_simulation import simulate_hidden
from banach.learn.tabular.experience import EnvironmentExperience, ModelExperience
from banach.learn.tabular.memory import TRAIL, Memory, check_size
from banach.learn.tabular.settings import Decay, EpsilonGreedy, Settings
from banach.learn.tabular.spaces import blank_model
from banach.learn.task import Task, as_steps, model_and_environment
from banach.models.computed.model import ComputedMDP
from banach.models.computed.policy import sure_choices
from banach.models.mdp import MDP
from banach.models.objectives import FiniteHorizon, Total
from banach.models.policies.coerce import as_policy
from banach.models.policies.policy import StagedPolicy
from banach.models.pomdp.model import POMDP
from banach.sampling.computed import stretches
from banach.sampling.streams import stream_keys

if TYPE_CHECKING:
    import pandas as pd

MOST_ROWS = 50_000_000


def simulate(
    env: Any,
    policy: Any = None,
    steps: int | None = None,
    *,
    episodes: int | None = None,
    episode_steps: int | None = None,
    seed: int | None = 0,
) -> "pd.DataFrame":
    """Follow a policy, and return a row for each step. `from_logs` reads the result.

    Args:
        env: A model, a Gymnasium environment with discrete spaces, or its id. A POMDP's rows
            have the observation too.
        policy: In any form that `evaluate` takes. By default, each allowed action is as likely.
            One that depends on the steps left has its episodes cut at its horizon.
        steps: Stop after this many steps in all.
        episodes: Stop when this many episodes are over.
        episode_steps: Cut each episode after this many steps, and begin another.
        seed: None takes fresh entropy.
    """
    if steps is None and episodes is None:
        raise ModelError("Say how long to simulate for: give a number of steps or of episodes.")
    most = MOST_ROWS if steps is None else as_steps(steps, "steps", 1)
    wanted = most if episodes is None else as_steps(episodes, "episodes", 1)
    if (most if steps else wanted) > MOST_ROWS:
        raise ModelError(f"A simulation holds at most {MOST_ROWS:,} steps.")
    limit = None if episode_steps is None else as_steps(episode_steps, "episode_steps", 1)

    if isinstance(env, POMDP):
        *columns, seen = simulate_hidden(env, policy, most, wanted, steps is None, limit, seed)
        if steps is None and (ended := np.count_nonzero(columns[-1])) < wanted:
            raise _unfinished(most, int(ended), wanted)
        log = _log(env.mdp, *columns)
        log.insert(len(log.columns) - 2, "observation", env.observations.take(seen))
        return log
    if isinstance(env, ComputedMDP):
        choices = None if policy is None else sure_choices(env, policy)
        if policy is None or choices is not None:
            run = stretches(env, choices, limit, seed)
            return _computed_log(env, run, most, wanted, steps is None)
        env = env.store()
    model, env = model_and_environment(env)
    outline = model or blank_model(env)
    rule = None if policy is None else as_policy(outline, policy)
    objective = FiniteHorizon(rule.horizon) if isinstance(rule, StagedPolicy) else Total()
    task = Task(model, env, objective, limit)
    settings = Settings("simulate", Decay(), EpsilonGreedy(1.0) if rule is None else None)
    check_size(outline, task, settings, 1)
    memory = Memory(outline, task, settings, stream_keys(seed, 1))
    if rule is not None:
        memory.follow(rule)
    experience = (
        ModelExperience(outline, memory) if env is None else EnvironmentExperience(task, memory)
    )

    lane, parts, step = memory.lanes[0], [], 0
    while step < most and (left := wanted - int(lane["episodes"])) > 0:
        step = min(step + min(max(left, step // 8), TRAIL), most)
        experience.advance_to(step)
        parts.append(memory.trails[0, : lane["filled"]].copy())
        lane["filled"] = 0
    if steps is None and lane["episodes"] < wanted:
        raise _unfinished(most, int(lane["episodes"]), wanted)
    trail = np.concatenate(parts)
    return _frame(outline, trail[_first_episodes(trail[:, OVER], wanted)])


def _first_episodes(over: NDArray[Any], wanted: int) -> slice:
    ends = np.flatnonzero(over) + 1
    return slice(ends[wanted - 1] if len(ends) >= wanted else None)


def _unfinished(steps: int, ended: int, wanted: int) -> ModelError:
    return ModelError(
        f"After {steps:,} steps only {ended:,} of {wanted:,} episodes had ended. "
        "Limit their length with episode_steps."
    )


def _computed_log(
    model: ComputedMDP, run: Iterator[tuple[Any, Floats]], most: int, wanted: int, whole: bool
) -> "pd.DataFrame":
    parts, steps, ended = [], 0, 0
    while steps < most and ended < wanted:
        parts.append(next(run))
        steps, ended = steps + len(parts[-1][0]), ended + int(np.count_nonzero(parts[-1][0][:, 3]))
    trail, rewards = (np.concatenate(part)[:most] for part in zip(*parts, strict=True))
    if whole and (ended := int(np.count_nonzero(trail[:, 3]))) < wanted:
        raise _unfinished(most, ended, wanted)
    kept = _first_episodes(trail[:, 3], wanted)
    states, actions, successors, end = trail[kept].T
    return _log(model, states, actions, rewards[kept], successors, end == 1, end > 0)


def _frame(model: MDP, trail: Floats) -> "pd.DataFrame":
    pairs = trail[:, CELL].astype(np.int64) % len(model.pair_actions)
    successors, rewards = trail[:, SUCCESSOR].astype(np.int64), model.sign * trail[:, REWARD] + 0.0
    taken = model.dynamics.pair_states()[pairs], model.pair_actions[pairs]
    return _log(model, *taken, rewards, successors, model.ended[successors], trail[:, OVER] > 0)


def _log(
    model: MDP,
    states: NDArray[np.integer],
    actions: NDArray[np.integer],
    rewards: Floats,
    successors: NDArray[np.integer],
    terminated: Mask,
    over: Mask,
) -> "pd.DataFrame":
    import pandas as pd

    episodes: NDArray[np.int64] = np.cumsum(over) - over
    columns = {
        "episode": episodes,
        "step": np.arange(len(over)) - np.append(0, np.flatnonzero(over) + 1)[episodes],
        "state": model.states.take(states),
        "action": model.actions.take(actions),
        "cost" if model.minimize else "reward": rewards,
        "next_state": model.states.take(successors),
        "terminated": terminated,
        "truncated": over & ~terminated,
    }
    return pd.DataFrame(columns, copy=False)
