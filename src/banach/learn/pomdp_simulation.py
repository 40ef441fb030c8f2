"""`simulate` for a POMDP: episodes run side by side, and are then listed one after another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Integers, Mask
from banach.learn.approximate.agent import Agent
from banach.learn.task import can_end, require_a_step
from banach.linalg.graph import Graph
from banach.models.pomdp.alpha import AlphaPolicy
from banach.models.pomdp.controller import Controller, as_controller, check_alike
from banach.models.pomdp.model import POMDP
from banach.planning.beliefs.product import product
from banach.sampling.observer import POMDPEpisodes
from banach.sampling.streams import stream_keys

_MOST_LANES, _MOST_BELIEVED = 4096, 2_000_000
_LONG_EPISODE = 2000
"""After this many steps, it is worth asking whether the policy can end at all."""
_LONG_HABIT = 5000
_ADVICE = "Limit their length with episode_steps, or give steps."

Actor = Callable[[POMDPEpisodes, Integers, int], Any]
"""The actions of the lanes given, after a number of steps."""


def simulate_pomdp(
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
    require_a_step(model.mdp)
    rng, ended = np.random.default_rng(stream_keys(seed, 4)), model.mdp.dynamics.terminal()
    must_end = endless and limit is None and can_end(model.mdp)
    act, believing, horizon = _actor(model, policy, rng, must_end)
    limit = min(limit or horizon, horizon) if horizon else limit
    if limit is None and endless and not must_end:
        raise ModelError("This model's episodes never end. Limit their length with episode_steps.")
    widest = max(1, min(_MOST_LANES, _MOST_BELIEVED // len(model.states)))
    parts: list[list[Any]] = []
    steps = begun = 0
    while steps < most and begun < wanted:
        # No more episodes are begun at once than are likely to fit.
        length = min(limit or most, max(2 * steps // begun, 1) if begun else most)
        lanes = min(widest, -(-(most - steps) // length), wanted - begun)
        episodes = POMDPEpisodes(model, lanes, limit, believing)
        episodes.reset(rng)
        running = ~ended[episodes.states]
        if running.any():
            parts.append(_run(episodes, act, running, most - steps))
            steps, begun = steps + len(parts[-1][0]), begun + int(running.sum())
    return [np.concatenate(column)[:most] for column in zip(*parts, strict=True)]


def _actor(
    model: POMDP, policy: Any, rng: np.random.Generator, must_end: bool
) -> tuple[Actor, bool, int | None]:
    """Also whether it needs the beliefs, and its horizon."""
    horizon, planned = getattr(policy, "horizon", None), isinstance(policy, AlphaPolicy)

    def at_random(episodes: POMDPEpisodes, lanes: Integers, step: int) -> Any:
        return rng.integers(len(model.actions), size=len(lanes))

    def on_belief(episodes: POMDPEpisodes, lanes: Integers, step: int) -> Any:
        return policy.choices[policy.best(episodes.beliefs[lanes], horizon and horizon - step)[0]]

    act: Actor
    if policy is None:
        act, believing = at_random, False
    elif isinstance(policy, Agent):
        act, believing, horizon = _agent_actor(model, policy, rng)
    elif planned and policy.plans is None:
        check_alike(model, policy.model, "states", "actions")
        act, believing = on_belief, True
    else:
        graph = as_controller(model, policy.graph if planned else policy)
        return _graph_actor(graph, rng, must_end and not horizon), False, horizon
    return _watched(model, act) if must_end and not horizon else act, believing, horizon


def _watched(model: POMDP, act: Actor) -> Actor:
    """With no graph to search, a policy is judged by the actions that it has long been taking."""
    taken = np.zeros(len(model.actions), bool)

    def watched(episodes: POMDPEpisodes, lanes: Integers, step: int) -> Any:
        if step and not step % _LONG_HABIT:
            starts, targets, _ = model.mdp.dynamics.rows.take(model.pair_table[taken].T.ravel())
            moves = Graph(starts[:: taken.sum()].copy(), targets)
            states = episodes.states[lanes]
            if not (ending := moves.reverse().reached(model.mdp.ended)[states]).all():
                raise ModelError(
                    f"For {_LONG_HABIT:,} steps this policy has taken only actions that never end "
                    f"an episode from state {model.states[states[ending.argmin()]]!r}. {_ADVICE}"
                )
            taken[:] = False
        taken[actions := act(episodes, lanes, step)] = True
        return actions

    return watched


def _agent_actor(
    model: POMDP, agent: Agent, rng: np.random.Generator
) -> tuple[Actor, bool, int | None]:
    """An agent is shown the belief; or the last observation, if it learned from those."""
    inputs, outputs = agent.interface.observations, agent.interface.actions
    believing = not inputs.whole.all() or inputs.features is not None
    n_inputs = len(model.states) if believing else 1
    if (
        agent.interface.model is not None
        or outputs.outputs != len(model.actions)
        or (inputs.features is None and len(inputs.low) != n_inputs)
    ):
        raise ModelError("This agent did not learn on this POMDP: its inputs or actions differ.")
    rows: Any = None

    def act(episodes: POMDPEpisodes, lanes: Integers, step: int) -> Any:
        nonlocal rows
        shown = episodes.beliefs if believing else episodes.seen
        rows = inputs.rows(inputs.numbers(shown), np.full(len(shown), step), rows if step else None)
        own = rows[lanes]
        chosen = agent.sample(own, None, rng) if agent.random else agent.best(own, None)
        return outputs.for_environment(chosen)

    return act, believing, inputs.horizon


def _graph_actor(controller: Controller, rng: np.random.Generator, must_end: bool) -> Actor:
    model, nodes = controller.model, np.zeros(_MOST_LANES, np.int64)
    starts, actions, chances = controller.choices
    marks = np.append(0, np.cumsum(chances))

    def act(episodes: POMDPEpisodes, lanes: Integers, step: int) -> Any:
        if step:
            excused = model.finished[episodes.states[lanes]]
            nodes[lanes] = controller.follow(nodes[lanes], episodes.seen[lanes], excused)
        else:
            nodes[lanes] = controller.first
        if must_end and step == _LONG_EPISODE:
            _check_ends(controller)
        first, last = starts[nodes[lanes]], starts[nodes[lanes] + 1] - 1
        drawn = marks.searchsorted(marks[first] + rng.random(len(lanes)), "right") - 1
        return actions[np.minimum(drawn, last)]

    return act


def _check_ends(controller: Controller) -> None:
    chain, _ = product(controller, None)
    first_pair, (starts, targets, _), *_ = chain.dynamics
    if not (ending := Graph(starts[first_pair], targets).reverse().reached(chain.ended)).all():
        node, state = chain.states[int(ending.argmin())]
        raise ModelError(
            f"From node {node!r} in state {state!r}, this policy's episodes never end. {_ADVICE}"
        )


def _run(episodes: POMDPEpisodes, act: Actor, running: Mask, most: int) -> list[Any]:
    lanes, rows = np.flatnonzero(running), []
    for step in range(most):
        before = episodes.states[lanes]
        episodes.actions[lanes] = act(episodes, lanes, step)
        episodes.step()
        ended, paid = episodes.terminated, episodes.model.sign * episodes.rewards + 0.0
        over = ended | episodes.truncated
        fields = episodes.actions, paid, episodes.states, ended, over, episodes.seen
        rows.append((lanes, before, *(field[lanes] for field in fields)))
        if not len(lanes := lanes[~over[lanes]]):
            break
    owners, *columns = (np.concatenate(column) for column in zip(*rows, strict=True))
    order = np.argsort(owners, kind="stable")
    return [column[order] for column in columns]
