"""Learned policies: the planner's kind, which can also answer an environment's observation."""

from typing import Any

from banach.kernels.arrays import Indices
from banach.learn.tabular.spaces import as_label, as_member
from banach.models.mdp import MDP
from banach.models.policy import Policy, StagedPolicy


class GreedyPolicy(Policy):
    def __init__(self, model: MDP, pairs: Indices, action_space: Any = None) -> None:
        super().__init__(model, pairs)
        self._action_space = action_space

    def act(self, observation: Any) -> Any:
        """The action for a model's state or an environment's observation."""
        action = self[observation if observation in self.model.states else as_label(observation)]
        if self._action_space is None or action is None:
            return action
        return as_member(self._action_space, action)


class StagedGreedyPolicy(StagedPolicy):
    def act(self, observation: Any, steps_left: int | None = None) -> Any:
        """The action with so many decisions to go, this one included; by default, the first."""
        rule = self.at(self.horizon if steps_left is None else steps_left)
        assert isinstance(rule, GreedyPolicy)
        return rule.act(observation)
