"""`simulate` for a POMDP: episodes run side by side, and are then listed one after another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Integers, Mask
from banach.learn.task import can_end, require_a_step
from banach.models.pomdp.alpha import AlphaPolicy
from banach.models.pomdp.controller import as_controller, check_alike
from banach.models.pomdp.model import POMDP
from banach.sampling.observer import HiddenEpisodes
from banach.sampling.streams import stream_keys

_MOST_LANES, _MOST_BELIEVED = 4096, 2_000_000

Actor = Callable[[HiddenEpisodes, Integers, int], Any]
"""The actions of the lanes given, after a number of steps."""


def simulate_hidden(
    model: POMDP,
    policy: Any,
    most: int,
    wanted: int,
    endless: bool,
    limit: int | None,
    seed: int | None,
) -> list[Any]:
    """Up to `most` steps, of `wanted` episodes, each cut after `limit`.

    `endless` says that the user set no number of steps.
    The columns are states, actions, rewards, next states, terminated, over and observations.
    """
    rng, believing = np.random.default_rng(stream_keys(seed, 4)), isinstance(policy, AlphaPolicy)
    act, ended = _actor(model, policy, rng), model.mdp.dynamics.terminal()
    require_a_step(model.mdp)
    if believing and policy.horizon:
        limit = min(limit or policy.horizon, policy.horizon)
    if limit is None and endless and not can_end(model.mdp):
        raise ModelError("This model's episodes never end. Limit their length with episode_steps.")
    widest = max(1, min(_MOST_LANES, _MOST_BELIEVED // len(model.states)))
    parts: list[list[Any]] = []
    steps = episodes = 0
    while steps < most and episodes < wanted:
        # No more episodes are begun at once than are likely to fit.
        length = min(limit or most, max(2 * steps // episodes, 1) if episodes else most)
        lanes = min(widest, -(-(most - steps) // length), wanted - episodes)
        world = HiddenEpisodes(model, lanes, limit, believing)
        world.reset(rng)
        running = ~ended[world.states]
        if running.any():
            parts.append(_run(world, act, running, most - steps))
            steps, episodes = steps + len(parts[-1][0]), episodes + int(running.sum())
    return [np.concatenate(column)[:most] for column in zip(*parts, strict=True)]


def _actor(model: POMDP, policy: Any, rng: np.random.Generator) -> Actor:
    if policy is None:
        return lambda _, lanes, step: rng.integers(len(model.actions), size=len(lanes))
    if isinstance(policy, AlphaPolicy):
        check_alike(model, policy.model, "states", "actions")
        return lambda world, lanes, step: policy.choices[
            policy.best(world.beliefs[lanes], policy.horizon and policy.horizon - step)[0]
        ]
    controller, nodes = as_controller(model, policy), np.zeros(_MOST_LANES, np.int64)
    starts, actions, chances = controller.choices
    marks = np.append(0, np.cumsum(chances))

    def act(world: HiddenEpisodes, lanes: Integers, step: int) -> Any:
        if step:
            excused = model.finished[world.states[lanes]]
            nodes[lanes] = controller.follow(nodes[lanes], world.seen[lanes], excused)
        else:
            nodes[lanes] = controller.first
        first, last = starts[nodes[lanes]], starts[nodes[lanes] + 1] - 1
        drawn = marks.searchsorted(marks[first] + rng.random(len(lanes)), "right") - 1
        return actions[np.minimum(drawn, last)]

    return act


def _run(world: HiddenEpisodes, act: Actor, running: Mask, most: int) -> list[Any]:
    lanes, rows = np.flatnonzero(running), []
    for step in range(most):
        before = world.states[lanes]
        world.actions[lanes] = act(world, lanes, step)
        world.step()
        over, rewards = world.terminated | world.truncated, world.model.sign * world.rewards + 0.0
        fields = world.actions, rewards, world.states, world.terminated, over, world.seen
        rows.append((lanes, before, *(field[lanes] for field in fields)))
        if not len(lanes := lanes[~over[lanes]]):
            break
    owners, *columns = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = np.argsort(owners, kind="stable")
    return [column[order] for column in columns]
