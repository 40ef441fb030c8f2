"""A learned policy whose actions are in the form that an environment's space holds."""

from typing import Any

from banach.formats.gymnasium.spaces import as_member
from banach.kernels.arrays import Indices
from banach.models.mdp import MDP
from banach.models.policies import Policy


class GreedyPolicy(Policy):
    def __init__(self, model: MDP, pairs: Indices, action_space: Any = None) -> None:
        super().__init__(model, pairs)
        self._action_space = action_space

    def _act(self, state: Any, steps_left: int | None, rng: Any) -> Any:
        action, space = self[state], self._action_space
        return action if space is None or action is None else as_member(space, action)
