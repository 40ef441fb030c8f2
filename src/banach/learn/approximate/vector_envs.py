"""Lanes of episodes, from a model, from copies of an environment, or from a vector environment."""

import copy
import reprlib
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.learn.approximate.interface import is_vector, spaces_of
from banach.learn.approximate.observations import Array
from banach.learn.copies import copy_of
from banach.learn.task import Task, starting_live, time_limit
from banach.models.mdp import MDP

Outcome: TypeAlias = tuple[Array, Array, Array]
"""Rewards to be maximised, terminated and truncated."""


class VectorEnv(ABC):
    observations: Any
    """One for each lane. After a step, where it led, even if that ended the episode."""
    masks: Array | None = None
    """The actions that the environment says it allows there."""
    pending = False
    """Whether the next step will begin an episode."""

    @abstractmethod
    def reset(self, seed: int) -> None: ...

    @abstractmethod
    def step(self, actions: Array, active: Array) -> Outcome:
        """What it gives for lanes that are not active means nothing."""

    @abstractmethod
    def restart(self, idle: Array) -> Array:
        """Those of the idle lanes whose observations are now the first of an episode."""


def vector_env_of(task: Task, lanes: int, name: str | None) -> VectorEnv:
    """`name` is the environment's id, if it was made from one."""
    if task.env is None:
        assert task.model is not None
        return SampledVectorEnv(task.model, lanes)
    if is_vector(task.env):
        return GymnasiumVectorEnv(task.env)
    spec = task.env.spec
    if name and spec.vector_entry_point and task.longest_episode == time_limit(task.env):
        native = require("gymnasium", "gym").make_vec(name, lanes)
        if spaces_of(native) == spaces_of(task.env):
            return GymnasiumVectorEnv(native)
        native.close()
    return CopiedVectorEnv(task.env, lanes)


class SampledVectorEnv(VectorEnv):
    def __init__(self, model: MDP, lanes: int) -> None:
        from banach.sampling.episodes import Episodes

        self._episodes = Episodes(starting_live(model), lanes, None, False)
        self.observations, self.pending = self._episodes.states, True

    def reset(self, seed: int) -> None:
        self._episodes.reset(np.random.default_rng(seed))

    def step(self, actions: Array, active: Array) -> Outcome:
        episodes = self._episodes
        episodes.actions[:], episodes.restart[:] = actions, ~active
        episodes.step()
        return episodes.rewards, episodes.terminated, episodes.truncated

    def restart(self, idle: Array) -> Array:
        return idle & self._episodes.restart


class CopiedVectorEnv(VectorEnv):
    """The user's own environment is left as it is."""

    def __init__(self, env: Any, lanes: int) -> None:
        remedy = "Pass a vector environment, such as gymnasium.vector.SyncVectorEnv([make] * 16)."
        self._envs = [copy_of(env, remedy) for _ in range(lanes)]
        self.observations = [None] * lanes
        self._plain = env.action_space.shape == ()

    def reset(self, seed: int) -> None:
        for lane, env in enumerate(self._envs):
            self._see(lane, *env.reset(seed=seed + lane))

    def step(self, actions: Array, active: Array) -> Outcome:
        lanes, chosen = len(active), actions.tolist() if self._plain else actions
        rewards, terminated, truncated = np.zeros(lanes), *np.zeros((2, lanes), bool)
        for lane in np.flatnonzero(active).tolist():
            outcome = self._envs[lane].step(chosen[lane])
            try:
                observation, rewards[lane], terminated[lane], truncated[lane], info = outcome
            except (TypeError, ValueError):
                raise ModelError(
                    "The environment's step must give an observation, a reward that is one number, "
                    f"terminated, truncated and info; not {reprlib.repr(outcome)}."
                ) from None
            self._see(lane, observation, info)
        return rewards, terminated, truncated

    def restart(self, idle: Array) -> Array:
        for lane in np.flatnonzero(idle).tolist():
            self._see(lane, *self._envs[lane].reset())
        return idle

    def _see(self, lane: int, observation: Any, info: dict[str, Any]) -> None:
        self.observations[lane] = observation
        if self.masks is None and "action_mask" in info:
            self.masks = np.ones((len(self._envs), np.size(info["action_mask"])), bool)
        if self.masks is not None:
            self.masks[lane] = info.get("action_mask", True)


class GymnasiumVectorEnv(VectorEnv):
    """Follows whichever of Gymnasium's three autoreset modes the environment declares."""

    def __init__(self, env: Any) -> None:
        self._vector, self._env = require("gymnasium.vector", "gym"), env
        modes = self._vector.AutoresetMode
        # Gymnasium keeps the metadata in a dictionary that environments of one class share.
        declared = env.metadata.get("autoreset_mode", modes.NEXT_STEP)
        mode = modes(getattr(env.unwrapped, "autoreset_mode", declared))
        self._next_step, self._same_step = mode == modes.NEXT_STEP, mode == modes.SAME_STEP

    def reset(self, seed: int) -> None:
        self.observations, self.masks = self._read(*self._env.reset(seed=seed))
        self._ended, self.pending = np.zeros(self._env.num_envs, bool), False

    def step(self, actions: Array, active: Array) -> Outcome:
        batch, rewards, terminated, truncated, info = self._env.step(actions)
        self.observations, self.masks = self._firsts = self._read(batch, info)
        ended = terminated | truncated
        self._begun, self._ended = self._ended if self._next_step else ended, ended
        self.pending = self._next_step and bool(ended.any())
        if not self._next_step and ended.any():
            if self._same_step:
                self._show_finals(info)
            else:
                self.observations = copy.deepcopy(self.observations)  # the reset may overwrite them
                batch, info = self._env.reset(options={"reset_mask": ended})
                self._firsts = self._read(batch, info)
        return rewards, terminated, truncated

    def restart(self, idle: Array) -> Array:
        self.observations, self.masks = self._firsts
        begun: Array = idle & self._begun
        return begun

    def _show_finals(self, info: dict[str, Any]) -> None:
        pairs = zip(self._ended, info["final_obs"], self.observations, strict=True)
        self.observations = [final if ended else now for ended, final, now in pairs]
        masks = info.get("final_info", {}).get("action_mask"), self.masks
        if any(part is not None for part in masks):
            finals, others = (True if part is None else part.astype(bool) for part in masks)
            self.masks = np.where(self._ended[:, None], finals, others)

    def _read(self, batch: Any, info: dict[str, Any]) -> tuple[Any, Array | None]:
        if not isinstance(batch, np.ndarray):
            batch = list(self._vector.utils.iterate(self._env.observation_space, batch))
        return batch, info["action_mask"].astype(bool) if "action_mask" in info else None
