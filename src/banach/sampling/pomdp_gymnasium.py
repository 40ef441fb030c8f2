"""The classes behind `to_gymnasium` for a POMDP. Importing this needs Gymnasium.

Each steps the hidden process's own environment, and shows only what the agent may know.
"""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Discrete, Space
from gymnasium.vector import VectorEnv
from gymnasium.vector.utils import batch_space

from banach.models.pomdp.model import POMDP
from banach.sampling.gymnasium import Environment, Maker, VectorEnvironment
from banach.sampling.observer import HiddenEpisodes


def _space(model: POMDP, beliefs: bool) -> Space[Any]:
    if beliefs:
        return Box(0.0, 1.0, (len(model.states),), np.float64)
    return Discrete(len(model.observations) + 1)


class HiddenEnvironment(gymnasium.Env[Any, int]):
    """One episode at a time. It has no table `P`, which would give the state away."""

    def __init__(self, model: POMDP, episode_steps: int | None, beliefs: bool) -> None:
        self._episodes = HiddenEpisodes(model, 1, episode_steps, beliefs)
        self._inner = Environment(model.mdp, episode_steps, False, self._episodes)
        self.model, self.action_space = model, self._inner.action_space
        self.observation_space = _space(model, beliefs)
        self.spec = EnvSpec(
            "banach/POMDP-v0", Maker(HiddenEnvironment, model, episode_steps, beliefs)
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._inner.np_random = self.np_random
        state = self._inner.reset()[0]
        return self._shown(), {"state": state}

    def step(self, action: int) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, _ = self._inner.step(action)
        return self._shown(), reward, terminated, truncated, {"state": state}

    def _shown(self) -> Any:
        episodes = self._episodes
        return episodes.beliefs[0].copy() if len(episodes.beliefs) else episodes.seen.item()


class ByLabels(HiddenEnvironment):
    """For tabular learners: observations and actions are labels, and None comes first."""

    def __init__(self, model: POMDP) -> None:
        super().__init__(model, None, False)
        self.shown, self.spec = [*model.observations, None], None

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        return super().step(self.model.actions.index(action))

    def _shown(self) -> Any:
        return self.shown[super()._shown()]


class HiddenVectorEnvironment(VectorEnv[Any, Any, Any]):
    """Many episodes at once, as in `VectorEnvironment`."""

    def __init__(
        self, model: POMDP, episode_steps: int | None, beliefs: bool, num_envs: int
    ) -> None:
        self._episodes = HiddenEpisodes(model, num_envs, episode_steps, beliefs)
        self._inner = inner = VectorEnvironment(
            model.mdp, episode_steps, False, num_envs, self._episodes
        )
        self.model, self.num_envs, self.metadata = model, num_envs, inner.metadata
        self.single_action_space, self.action_space = inner.single_action_space, inner.action_space
        self.single_observation_space = _space(model, beliefs)
        self.observation_space = batch_space(self.single_observation_space, num_envs)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._inner.np_random = self.np_random
        states = self._inner.reset(options=options)[0]
        return self._shown(), self._info(states)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        states, rewards, terminated, truncated, _ = self._inner.step(actions)
        return self._shown(), rewards, terminated, truncated, self._info(states)

    def _shown(self) -> Any:
        episodes = self._episodes
        return (episodes.beliefs if len(episodes.beliefs) else episodes.seen).copy()

    def _info(self, states: Any) -> dict[str, Any]:
        return {"state": states, "_state": np.ones(self.num_envs, bool)}
