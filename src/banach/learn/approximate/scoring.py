"""An agent on a model: its choice and its value in every state, and how far those are off."""

from functools import partial

import numpy as np

from banach.kernels.arrays import NONE
from banach.learn.approximate.agent import Agent
from banach.learn.approximate.interface import Interface, by_state
from banach.learn.approximate.observations import Array
from banach.learn.history import Measures
from banach.learn.scoring import Scorer

_ROWS_AT_ONCE = 1 << 14


def tabulated(agent: Agent, what: str) -> Array:
    """Stages x states, of the agent's "best" actions, "values" or "outputs"."""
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
        parts.append(
            agent.outputs(rows) if what == "outputs" else getattr(agent, what)(rows, masks)
        )
    return np.concatenate(parts).reshape(horizon, count, *parts[0].shape[1:])


def greedy_pairs(agent: Agent) -> Array:
    """Stages x states, with `NONE` where a state is terminal."""
    model = agent.interface.model
    assert model is not None
    pairs = by_state(model, np.arange(len(model.pair_actions), dtype=np.uint32))
    pairs[model.dynamics.terminal()] = NONE
    chosen: Array = pairs[np.arange(len(pairs)), tabulated(agent, "best")]
    return chosen


def has_table(interface: Interface) -> bool:
    """Whether the policy is a function of a model's state."""
    return interface.model is not None and interface.observations.stack == 1


class AgentScorer(Scorer):
    def gaps(self) -> Array:
        """Stages x states x actions: V*(s) - Q*(s, a)."""
        return by_state(self._model, self._gaps.reshape(-1, len(self._model.pair_actions)))

    def judge(self, agents: list[Agent]) -> Measures:
        if not has_table(agents[0].interface):
            return {}
        measures: Measures = {}
        if agents[0].values_from is not None:
            counted = self._counted & np.isfinite(self._truth)
            values = np.array([tabulated(agent, "values").ravel()[counted] for agent in agents])
            measures["value_error"] = np.sqrt(np.square(values - self._truth[counted]).mean(axis=1))
        pairs = np.array([greedy_pairs(agent) for agent in agents])
        slots = np.where(pairs == NONE, 0, pairs - self._model.dynamics.first_pair[:-1])
        slots = slots.reshape(len(agents), -1).astype(np.min_scalar_type(len(self._model.actions)))
        return measures | {"loss": partial(self._losses, slots)}
