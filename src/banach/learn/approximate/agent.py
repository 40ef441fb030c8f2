"""A policy class with its parameters."""

import copy
import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from banach.errors import ModelError
from banach.learn.approximate.actions import Categorical, allowed
from banach.learn.approximate.classes import FARTHEST, Encoder, Network
from banach.learn.approximate.functions import Dense, Function
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.moments import Moments
from banach.learn.approximate.observations import Array
from banach.learn.approximate.rewards import RewardRange
from banach.learn.task import Task, check_steps_left
from banach.models.numbers import read_only
from banach.models.pickling import Portable
from banach.models.policies.base import NotByState


class Agent(NotByState):
    """A learned policy. Its arrays are replaced and never changed, so a copy is a snapshot.

    `parameters` holds the function's, then the action distribution's, then the critic's. A
    convolutional network is its own critic, by one more output.
    """

    def __init__(
        self, task: Task, interface: Interface, rng: np.random.Generator, values: str | None
    ) -> None:
        """`values` is "critic", "outputs" if those are action values, or None."""
        policy, observations, actions = interface.policy, interface.observations, interface.actions
        self.interface, self.values_from = interface, values
        self._discount, self._sign = task.discount, task.sign
        self.rewards = RewardRange()
        self.lookahead = math.inf
        """The most rewards that a value can add up: in fitted Q, one for each iteration so far."""
        self._pictured = isinstance(policy, Network) and observations.image is not None
        self._shared = self._pictured and values == "critic"
        encode, self.function = policy.build(observations, actions.outputs + self._shared)
        self._encode: Encoder = Portable(encode)
        self._critic: Function | None = None
        parts = [self.function.initial(rng), actions.initial()]
        if values == "critic" and not self._pictured:
            self._critic = policy.critic(observations)
            parts.append(self._critic.initial(rng))
        self.parameters: Array = np.concatenate(parts).astype(self.function.dtype)
        self._own = slice(self.function.size, self.function.size + len(parts[1]))
        self.inputs = Moments.standard(len(observations.across("low")))
        self.targets = Moments.standard()
        self.regressors: list[Any] | None = None
        """A fitted regressor for each action, where those take the function's place."""
        self._recent: Array | None = None

    @property
    def random(self) -> bool:
        """Whether what was learned is a distribution over actions, as by a policy gradient."""
        return self.values_from == "critic"

    def act(
        self,
        observation: Any,
        steps_left: int | None = None,
        *,
        mask: Any = None,
        rng: np.random.Generator | None = None,
    ) -> Any:
        """The likeliest action or, given `rng`, one drawn from the policy.

        Under a horizon, `steps_left` includes this decision. `mask` marks the allowed actions.
        """
        model, actions = self.interface.model, self.interface.actions
        rows, masks = self._row(observation, steps_left, mask)
        if self._is_terminal(observation):
            raise ModelError(f"State {observation!r} is terminal, so it has no action.")
        if self.interface.observations.stack > 1:
            self._recent = rows
        if not isinstance(rng, np.random.Generator | None):
            raise ModelError(f"`rng` must be like numpy.random.default_rng(0), not {rng!r}.")
        chosen = self.sample(rows, masks, rng) if rng and self.random else self.best(rows, masks)
        action = actions.for_environment(chosen)[0]
        if model is not None:
            return model.actions[int(action)]
        return action if action.ndim else action.item()

    def value(self, observation: Any, steps_left: int | None = None, *, mask: Any = None) -> float:
        """The estimated return from here, in the problem's own sign."""
        if self.values_from is None:
            raise ModelError("This learner searches for a policy, and estimates no values.")
        value = self._sign * float(self.values(*self._row(observation, steps_left, mask))[0])
        return 0.0 if self._is_terminal(observation) else value

    def reset(self) -> None:
        """Forget the stacked observations. Call this when an episode begins."""
        self._recent = None

    def snapshot(self) -> Self:
        """A copy that neither later updates nor the caller's edits change."""
        read_only(self.parameters)
        return copy.copy(self)

    def observe(self, rows: Array) -> None:
        """Let these rows count in the scale of the inputs, without changing what is computed."""
        observations = self.interface.observations
        if self._pictured and not self.inputs.weight:
            # No filter could make up for a later change, so the first batch sets the scale.
            self.inputs = Moments.of_pictures(rows, len(observations.low) * observations.stack)
        if not self.interface.policy.standardises(observations):
            return
        old, self.inputs = self.inputs, self.inputs.including(rows)
        if not old.weight:
            return
        scaled = ~observations.across("named")
        # A number that had hardly varied would otherwise come to drown the others.
        shift = np.clip(old.standardise(self.inputs.mean)[scaled], -FARTHEST, FARTHEST)
        stretch = np.minimum(self.inputs.deviation / old.deviation, FARTHEST)[scaled, None]
        self.parameters = self.parameters.copy()
        for function, first in ((self.function, 0), (self._critic, self._own.stop)):
            if isinstance(function, Dense):
                matrix, bias = function.layers(self.parameters[first:])[0]
                bias += shift @ matrix[: len(shift)]
                matrix[: len(shift)] *= stretch

    def encode(self, rows: Array) -> Array:
        """The function's inputs for each row of observations."""
        return self._encode(rows, self.inputs)

    def outputs(self, rows: Array) -> Array:
        """For each row: the logits, the mean action or the standardised action values."""
        x = self.encode(rows)
        if self.regressors is not None:
            found = [np.zeros(len(x)) if r is None else r.predict(x) for r in self.regressors]
            return np.column_stack(found)
        outputs = self.function.apply(self.parameters[: self._own.start], x)
        return outputs[:, :-1] if self._shared else outputs

    def best(self, rows: Array, masks: Array | None) -> Array:
        """The likeliest allowed action for each row."""
        return self.interface.actions.best(self.outputs(rows), masks)

    def sample(self, rows: Array, masks: Array | None, rng: np.random.Generator) -> Array:
        """An allowed action for each row, drawn from the policy."""
        return self.interface.actions.sample(self.outputs(rows), self.own, masks, rng)

    @property
    def own(self) -> Array:
        """The action distribution's parameters."""
        return self.parameters[self._own]

    def values(self, rows: Array, masks: Array | None = None) -> Array:
        """The estimated return from each row, to be maximised."""
        if self.values_from == "outputs":
            best: Array = allowed(self.outputs(rows), masks).T.copy().max(axis=0)
            return self._attainable(best, rows)
        return self._attainable(self.actor_and_critic(self.encode(rows))[1], rows)

    def q(self, rows: Array, masks: Array | None = None) -> Array:
        """Rows x actions: the estimated action values, to be maximised."""
        return self._attainable(self.outputs(rows).T, rows).T

    def chances(self, rows: Array, masks: Array | None) -> Array:
        """Rows x actions: the probabilities with which `sample` draws discrete actions."""
        assert isinstance(self.interface.actions, Categorical)
        return self.interface.actions.chances(self.outputs(rows).astype(np.float64), masks)

    def _attainable(self, standard: Array, rows: Array) -> Array:
        """Standardised values in the rewards' units, and within what the rewards seen allow."""
        steps = np.minimum(self.interface.observations.steps_left(rows), self.lookahead)
        return self.rewards.clip(self.targets.restore(standard), self._discount, steps)

    def actor_and_critic(self, x: Array) -> tuple[Array, Array]:
        """The policy's outputs, and the critic's standardised values."""
        outputs = self.function.apply(self.parameters[: self._own.start], x)
        if self._critic is None:
            return outputs[:, :-1], outputs[:, -1]
        return outputs, self._critic.apply(self.parameters[self._own.stop :], x)[:, 0]

    def vjp(self, x: Array) -> tuple[Array, Array, Any]:
        """`actor_and_critic`, and a map from slopes in outputs, `own` and values to a gradient."""
        outputs, back = self.function.vjp(self.parameters[: self._own.start], x)
        if self._critic is None:

            def shared(slopes: Array, own: Array, errors: Array) -> Array:
                return np.concatenate([back(np.column_stack([slopes, errors])), own])

            return outputs[:, :-1], outputs[:, -1], shared
        values, critic = self._critic.vjp(self.parameters[self._own.stop :], x)

        def apart(slopes: Array, own: Array, errors: Array) -> Array:
            return np.concatenate([back(slopes), own, critic(errors[:, None])])

        return outputs, values[:, 0], apart

    def _is_terminal(self, state: Any) -> bool:
        if (model := self.interface.model) is None:
            return False
        first_pair, position = model.dynamics.first_pair, model.states.index(state)
        return bool(first_pair[position] == first_pair[position + 1])

    def _row(self, observation: Any, left: int | None, mask: Any) -> tuple[Array, Array | None]:
        interface = self.interface
        horizon = interface.observations.horizon
        check_steps_left(left, horizon)
        if interface.model is not None:
            observation = interface.model.states.index(observation)
            if mask is None and interface.masks is not None:
                mask = interface.masks[observation]
        masks = None
        if isinstance(interface.actions, Categorical):
            if mask is None and isinstance(observation, Mapping):
                mask = observation.get("action_mask")
            masks = None if mask is None else interface.actions.masks_of(mask)
        if mask is not None and (masks is None or not masks.any()):
            raise ModelError(f"`mask` must mark one or more of the discrete actions, not {mask!r}.")
        numbers = interface.observations.checked(observation)
        ages = np.array([horizon - left if horizon and left else 0])
        return interface.observations.rows(numbers, ages, self._recent), masks

    def __repr__(self) -> str:
        return f"Agent({self.interface.policy}, {len(self.parameters):,} parameters)"
