"""Lanes of episodes, from a model, from copies of an environment, or from a vector environment."""

import copy
import reprlib
from abc import ABC, abstractmethod
from typing import Any, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.copies import copy_of
from banach.formats.gymnasium.masks import KEY, MaskReader
from banach.formats.gymnasium.spaces import spaces_of
from banach.formats.gymnasium.wrappers import is_vector, time_limit
from banach.learn.approximate.actions import distribution_over
from banach.learn.approximate.observations import Array
from banach.learn.task import Task, starting_live
from banach.models.mdp import MDP

Outcome: TypeAlias = tuple[Array, Array, Array]
"""Rewards to be maximised, terminated and truncated."""

_MOST_ATTEMPTS = 100


class VectorEnv(ABC):
    observations: Any
    """One for each lane. After a step, where it led, even if that ended the episode."""
    pending = False
    """Whether the next step will begin an episode."""

    @property
    def masks(self) -> Array | None:
        """The actions that the environment says it allows, given the observations."""
        return None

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
        self._readers = [MaskReader(own) for own in self._envs]
        self.observations, self._given = [None] * lanes, [(None, None, None)] * lanes
        self._plain = env.action_space.shape == ()

    @property
    def masks(self) -> Array | None:
        return self._readers[0].of_lanes(self._given)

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
            self._see(lane, observation, info, not terminated[lane])
        return rewards, terminated, truncated

    def restart(self, idle: Array) -> Array:
        for lane in np.flatnonzero(idle).tolist():
            self._see(lane, *self._envs[lane].reset())
        return idle

    def _see(self, lane: int, observation: Any, info: Any, live: bool = True) -> None:
        self.observations[lane] = observation
        self._given[lane] = self._readers[lane].given(observation, info, live)


class GymnasiumVectorEnv(VectorEnv):
    """Follows whichever of Gymnasium's three autoreset modes the environment declares."""

    def __init__(self, env: Any) -> None:
        self._vector, self._env = require("gymnasium.vector", "gym"), env
        modes = self._vector.AutoresetMode
        # Gymnasium keeps the metadata in a dictionary that environments of one class share.
        declared = env.metadata.get("autoreset_mode", modes.NEXT_STEP)
        mode = modes(getattr(env.unwrapped, "autoreset_mode", declared))
        self._next_step, self._same_step = mode == modes.NEXT_STEP, mode == modes.SAME_STEP
        self._reader, self._actions = MaskReader(env), distribution_over(env.single_action_space)

    @property
    def masks(self) -> Array | None:
        return self._masks

    def reset(self, seed: int) -> None:
        if self._next_step and not getattr(self._env.unwrapped, "shared_memory", True):
            self._use_up_autoresets(seed)
        self.observations, self._masks = self._firsts = self._read(*self._env.reset(seed=seed))
        self._ended, self.pending = np.zeros(self._env.num_envs, bool), False

    def step(self, actions: Array, active: Array) -> Outcome:
        if (masks := self._firsts[1]) is not None and masks is not self._masks:
            # An idle lane has begun again, and its action was chosen for the episode before.
            stale, actions = self._ended & ~active, actions.copy()
            actions[stale] = self._actions.for_environment(masks[stale].argmax(axis=1))
        batch, rewards, terminated, truncated, info = self._env.step(actions)
        self.observations, self._masks = self._firsts = self._read(batch, info)
        ended = terminated | truncated
        self._begun, self._ended = self._ended if self._next_step else ended, ended
        self.pending = self._next_step and bool(ended.any())
        if not self._next_step and ended.any():
            if self._same_step:
                self._show_finals(info)
            else:
                self.observations = copy.deepcopy(self.observations)  # the reset may overwrite them
                self._firsts = self._read(*self._env.reset(options={"reset_mask": ended}))
                self._firsts = self._firsts[0], self._merged(self._firsts[1], self._masks)
        return rewards, terminated, truncated

    def restart(self, idle: Array) -> Array:
        self.observations, self._masks = self._firsts
        begun: Array = idle & self._begun
        return begun

    def _use_up_autoresets(self, seed: int) -> None:
        """Without shared memory, a worker's pending autoreset outlives `reset` and takes a step."""
        lanes = self._env.num_envs
        for attempt in range(_MOST_ATTEMPTS):
            masks = self._read(*self._env.reset(seed=seed + attempt))[1]
            outputs = np.zeros((lanes, self._actions.outputs))
            actions = self._actions.for_environment(self._actions.best(outputs, masks))
            if not np.any(self._env.step(actions)[2:4]):
                return
        raise ModelError(
            "This AsyncVectorEnv cannot be reset cleanly. Make it with shared_memory=True, "
            "or with another autoreset_mode."
        )

    def _show_finals(self, info: Any) -> None:
        self.observations = list(self.observations)
        given = [(None, None, None)] * len(self._ended)
        for lane in np.flatnonzero(self._ended).tolist():
            final, final_info = _finals(info, lane)
            self.observations[lane] = final
            given[lane] = self._reader.given(final, final_info, live=False)
        self._masks = self._merged(self._reader.of_lanes(given), self._masks)

    def _merged(self, ended: Array | None, others: Array | None) -> Array | None:
        """The masks of the lanes that have just ended, and those of the others."""
        if ended is None and others is None:
            return None
        return np.where(self._ended[:, None], *(True if x is None else x for x in (ended, others)))

    def _read(self, batch: Any, info: Any) -> tuple[Any, Array | None]:
        masks = self._reader.of_vector(batch, info)
        if not isinstance(batch, np.ndarray):
            batch = list(self._vector.utils.iterate(self._env.observation_space, batch))
        return batch, masks


def _finals(info: Any, lane: int) -> tuple[Any, dict[str, Any]]:
    """A lane's last observation and info, from a dictionary of arrays or from a list."""
    if isinstance(info, list):
        return info[lane]["final_obs"], info[lane].get("final_info", {})
    batch = info.get("final_info", {})
    stated = KEY in batch and batch[f"_{KEY}"][lane]
    return info["final_obs"][lane], {KEY: batch[KEY][lane]} if stated else {}
