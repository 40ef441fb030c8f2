"""An agent on a model: its policy and its value in every state, and how far those are off."""

from collections.abc import Callable
from functools import partial

import numpy as np

from banach.kernels.arrays import NONE
from banach.learn import exact
from banach.learn.approximate.agent import Agent
from banach.learn.approximate.interface import Interface, by_state
from banach.learn.approximate.observations import Array
from banach.learn.history import Measures
from banach.learn.scoring import Scorer
from banach.models.policies import Policy, Rule, StagedPolicy
from banach.models.policies.coerce import MappedRules
from banach.models.policies.stochastic import LearnedPolicy

_ROWS_AT_ONCE = 1 << 14


def tabulated(agent: Agent, read: Callable[[Agent, Array, Array | None], Array]) -> Array:
    """Stages x states, of a method such as `Agent.values`."""
    interface = agent.interface
    assert interface.model is not None
    horizon, count = interface.observations.horizon or 1, len(interface.model.states)
    parts = []
    for first in range(0, horizon * count, _ROWS_AT_ONCE):
        cells = np.arange(first, min(first + _ROWS_AT_ONCE, horizon * count))
        stages, states = np.divmod(cells, count)
        numbers = interface.observations.numbers(states)
        rows = interface.observations.rows(numbers, horizon - 1 - stages)
        masks = None if interface.masks is None else interface.masks[states]
        parts.append(read(agent, rows, masks))
    return np.concatenate(parts).reshape(horizon, count, *parts[0].shape[1:])


def _greedy_pairs(agent: Agent) -> Array:
    """Stages x states, with `NONE` where a state is terminal."""
    model = agent.interface.model
    assert model is not None
    pairs = by_state(model, np.arange(len(model.pair_actions), dtype=np.uint32))
    pairs[model.ended] = NONE
    chosen: Array = pairs[np.arange(len(pairs)), tabulated(agent, Agent.best)]
    return chosen


def policy_table(agent: Agent) -> Rule | StagedPolicy:
    """What the agent does in each of its model's states. A random policy stays random."""
    model = agent.interface.model
    assert model is not None
    if agent.random:
        chances = tabulated(agent, Agent.chances)[:, model.pair_states(), model.pair_actions]
        rules = MappedRules(list(np.ascontiguousarray(chances)), partial(LearnedPolicy, model))
    else:
        rules = MappedRules(list(_greedy_pairs(agent)), partial(Policy, model))
    return StagedPolicy(model, rules) if agent.interface.observations.horizon else rules[0]


def has_table(interface: Interface) -> bool:
    """Whether the policy is a function of a model's state."""
    return interface.model is not None and interface.observations.stack == 1


class AgentScorer(Scorer):
    _last: tuple[list[Agent], Measures] = [], {}

    def gaps(self) -> Array:
        """Stages x states x actions: V*(s) - Q*(s, a)."""
        return by_state(self._model, self._gaps.reshape(-1, len(self._model.pair_actions)))

    def measure_agents(self, agents: list[Agent]) -> Measures:
        if not has_table(agents[0].interface):
            return {}
        measures: Measures = {}
        if agents[0].values_from is not None:
            counted = self._counted & np.isfinite(self._truth)
            values = np.array([tabulated(agent, Agent.values).ravel()[counted] for agent in agents])
            measures["value_error"] = np.sqrt(np.square(values - self._truth[counted]).mean(axis=1))
        if agents[0].random:
            return measures | self._deferred_losses([agent.snapshot() for agent in agents])
        pairs = np.array([_greedy_pairs(agent) for agent in agents])
        slots = np.where(pairs == NONE, 0, pairs - self._model.dynamics.first_pair[:-1])
        return measures | self._greedy_losses(slots.reshape(len(agents), -1))

    def _deferred_losses(self, agents: list[Agent]) -> Measures:
        """Records between two updates share their parameters, and so their losses."""
        before, losses = self._last
        if [id(agent.parameters) for agent in before] != [id(agent.parameters) for agent in agents]:
            size = len(agents) * agents[0].parameters.nbytes
            losses = self._deferred(partial(self._random_losses, agents), size)
            self._last = agents, losses
        return losses

    def _random_losses(self, agents: list[Agent]) -> Array:
        worth = [exact.value_of(policy_table(agent), self._objective) for agent in agents]
        losses: Array = np.maximum(self.start - np.array(worth), 0.0)
        return losses
