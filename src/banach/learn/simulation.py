"""Trajectories under a policy, as a table of logged steps."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.kernels.learning.layout import CELL, OVER, REWARD, SUCCESSOR
from banach.lazy import pd
from banach.learn.approximate.agent import Agent
from banach.learn.approximate.scoring import has_table, policy_table
from banach.learn.pomdp_simulation import simulate_pomdp
from banach.learn.tabular.experience import EnvironmentExperience, ModelExperience
from banach.learn.tabular.memory import BUFFER_STEPS, RunArrays, check_size
from banach.learn.tabular.settings import Decay, EpsilonGreedy, TabularSettings
from banach.learn.tabular.spaces import blank_model
from banach.learn.task import Task, as_steps, model_and_environment
from banach.models.computed.model import ComputedMDP
from banach.models.computed.policy import sure_policy
from banach.models.mdp import MDP
from banach.models.objectives import FiniteHorizon, Total
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import as_policy
from banach.models.pomdp.model import POMDP
from banach.planning.bellman.sparse import SparseOperator
from banach.planning.footprint import worth_storing
from banach.sampling.computed import stretches
from banach.sampling.streams import stream_keys

MOST_ROWS = 50_000_000
_LONG_EPISODE = 10_000
"""Steps after which an environment is taken not to cut its episodes short by itself."""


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
        *fields, seen = simulate_pomdp(env, policy, most, wanted, steps is None, limit, seed)
        if steps is None and (ended := np.count_nonzero(fields[-1])) < wanted:
            raise _unfinished(most, int(ended), wanted)
        log = _log(env.mdp, Trajectory(*fields))
        log.insert(len(log.columns) - 2, "observation", env.observations.take(seen))
        return log
    if isinstance(policy, Agent):
        if not has_table(policy.interface):
            raise ModelError(
                "`simulate` follows a table of actions by state, and this Agent has none. "
                "To play it, step the environment with `agent.act(observation)`."
            )
        policy = policy_table(policy)
    source = _computed_simulator(env, policy, limit, seed) if isinstance(env, ComputedMDP) else None
    source = source or _tabular_simulator(env, policy, limit, seed, most, wanted)
    parts, taken, episodes = [], 0, 0
    while taken < most and episodes < wanted:
        parts.append(part := next(source.stretches))
        taken, episodes = taken + len(part.over), episodes + int(np.count_nonzero(part.over))
        if steps is None and limit is None and not part.over.any() and source.is_trapped(part):
            raise ModelError(
                f"From state {source.model.states[int(part.successors[-1])]!r}, this policy's "
                "episodes never end. Limit their length with episode_steps, or give steps."
            )
    columns: list[Any] = [np.concatenate(column)[:most] for column in zip(*parts, strict=True)]
    ends = np.flatnonzero(Trajectory(*columns).over) + 1
    if steps is None and len(ends) < wanted:
        raise _unfinished(most, len(ends), wanted)
    kept = slice(ends[wanted - 1] if len(ends) >= wanted else None)
    return _log(source.model, Trajectory(*(column[kept] for column in columns)))


class Trajectory(NamedTuple):
    """States and actions are positions in the model's labels, and rewards have its sign."""

    states: NDArray[np.integer]
    actions: NDArray[np.integer]
    rewards: Floats
    successors: NDArray[np.integer]
    terminated: Mask
    over: Mask


class _Simulator(NamedTuple):
    model: MDP
    stretches: Iterator[Trajectory]
    is_trapped: Callable[[Trajectory], bool]
    """Whether the episode that a stretch is part of will surely never end."""


def _trapped_by_graph(model: MDP, rule: Rule | None) -> Callable[[Trajectory], bool]:
    """Without a rule, any action may be taken. The graph is searched only if it is needed."""

    @cache
    def can_end() -> Mask:
        graph = SparseOperator(model.dynamics, 1.0).graph if rule is None else rule.successors()
        return graph.reverse().reached(model.ended)

    return lambda stretch: not model.ended.any() or not can_end()[stretch.successors[-1]]


def _is_closed(model: ComputedMDP, stretch: Trajectory) -> bool:
    """Whether the actions taken can lead only to states that the stretch has acted in."""
    states, firsts = np.unique(stretch.states, return_index=True)
    rows = model.rows_of(states.astype(np.uint32), stretch.actions[firsts].astype(np.uint32))[0]
    return bool(np.isin(rows.columns, states).all())


def _computed_simulator(
    model: ComputedMDP, policy: Any, limit: int | None, seed: int | None
) -> _Simulator | None:
    """None for a policy that needs the model's rows stored."""
    rule = None if policy is None else sure_policy(model, policy)
    if isinstance(rule, StagedPolicy) or (rule is None and policy is not None):
        return None
    choices = None if rule is None else rule.choices

    def run() -> Iterator[Trajectory]:
        for buffer, rewards in stretches(model, choices, limit, seed):
            states, actions, successors, end = buffer.T
            yield Trajectory(states, actions, rewards, successors, end == 1, end > 0)

    if not model.survey.terminal or worth_storing(model):
        return _Simulator(model, run(), _trapped_by_graph(model, rule))
    return _Simulator(model, run(), lambda part: choices is not None and _is_closed(model, part))


def _tabular_simulator(
    source: Any, policy: Any, limit: int | None, seed: int | None, most: int, wanted: int
) -> _Simulator:
    """It steps an environment hardly further than `most` steps, or `wanted` episodes."""
    model, env = model_and_environment(
        source.store() if isinstance(source, ComputedMDP) else source
    )
    spaces = model or blank_model(env)
    rule = None if policy is None else as_policy(spaces, policy)
    objective = FiniteHorizon(rule.horizon) if isinstance(rule, StagedPolicy) else Total()
    task = Task(model, env, objective, limit)
    settings = TabularSettings("simulate", Decay(), EpsilonGreedy(1.0) if rule is None else None)
    check_size(spaces, task, settings, 1)
    memory = RunArrays(spaces, task, settings, stream_keys(seed, 1))
    if rule is not None:
        memory.follow(rule)
    experience = (
        ModelExperience(spaces, memory) if env is None else EnvironmentExperience(task, memory)
    )
    owners, ended, lane = spaces.pair_states(), spaces.ended, memory.lanes[0]

    def run() -> Iterator[Trajectory]:
        while True:
            step, left = int(lane["step"]), wanted - int(lane["episodes"])
            experience.advance_to(min(step + min(max(left, step // 8), BUFFER_STEPS), most))
            buffer, lane["filled"] = memory.buffers[0, : lane["filled"]], 0
            pairs = buffer[:, CELL].astype(np.int64) % len(owners)
            reached, paid = buffer[:, SUCCESSOR].astype(np.int64), spaces.sign * buffer[:, REWARD]
            taken = owners[pairs], spaces.pair_actions[pairs]
            yield Trajectory(*taken, paid + 0.0, reached, ended[reached], buffer[:, OVER] > 0)

    if model is None or task.longest_episode or isinstance(rule, StagedPolicy):
        return _Simulator(spaces, run(), lambda _: False)
    by_graph, patience = _trapped_by_graph(model, rule), 0 if env is None else _LONG_EPISODE
    return _Simulator(model, run(), lambda part: lane["age"] >= patience and by_graph(part))


def _unfinished(steps: int, ended: int, wanted: int) -> ModelError:
    return ModelError(
        f"After {steps:,} steps only {ended:,} of {wanted:,} episodes had ended. "
        "Limit their length with episode_steps."
    )


def _log(model: MDP, steps: Trajectory) -> "pd.DataFrame":
    states, actions, rewards, successors, terminated, over = steps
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
