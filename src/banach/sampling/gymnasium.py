"""The classes behind `to_gymnasium`. Importing this needs Gymnasium."""

import operator
from functools import cached_property, partial
from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.sampling.computed import ComputedEpisodes
from banach.sampling.episodes import Episodes, outcome_table

_NO_RESET = "Call reset() before step()."


def _episodes(model: MDP, count: int, episode_steps: int | None, strict: bool) -> Episodes:
    kind = ComputedEpisodes if isinstance(model, ComputedMDP) else Episodes
    return kind(model, count, episode_steps, strict)


class Maker(partial[Any]):
    def __deepcopy__(self, memo: object) -> Self:
        return self  # every wrapper copies the spec, and the model is large and immutable


class Environment(gymnasium.Env[int, int]):
    """One episode of a model at a time."""

    def __init__(
        self, model: MDP, episode_steps: int | None, strict: bool, episodes: Episodes | None = None
    ) -> None:
        self.model = model
        self.observation_space = Discrete(len(model.states))  # type: ignore[assignment]
        self.action_space = Discrete(len(model.actions))  # type: ignore[assignment]
        self.spec = EnvSpec("banach/Model-v0", Maker(Environment, model, episode_steps, strict))
        self._episodes = episodes or _episodes(model, 1, episode_steps, strict)
        self._begun = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        episodes, self._begun = self._episodes, True
        episodes.reset(self.np_random)
        return episodes.states.item(), {"action_mask": episodes.masks.flatten()}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self._begun:
            raise gymnasium.error.ResetNeeded(_NO_RESET)
        episodes = self._episodes
        try:
            episodes.actions[0] = operator.index(action)
        except (TypeError, OverflowError):
            raise ModelError(f"An action is a position in model.actions, not {action!r}.") from None
        episodes.step()
        return (
            episodes.states.item(),
            episodes.rewards.item(),
            episodes.terminated.item(),
            episodes.truncated.item(),
            {"action_mask": episodes.masks.flatten()},
        )

    def action_masks(self) -> Mask:
        """The actions allowed now."""
        return self._episodes.masks.ravel().astype(bool)

    @property
    def initial_state_distrib(self) -> Floats:
        """The start, under the name that Gymnasium's own tabular environments use."""
        return self.model.start

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The allowed actions' outcomes, in the form of Gymnasium's own tabular environments."""
        dynamics, (rows, payoffs) = self.model.dynamics, outcome_table(self.model)
        parts = rows.weights, rows.columns, payoffs, dynamics.terminal()[rows.columns]
        outcomes = list(zip(*(part.tolist() for part in parts), strict=True))
        starts = rows.starts.tolist()
        table: dict[int, dict[int, Any]] = {state: {} for state in range(dynamics.n_states)}
        pairs = zip(dynamics.pair_states().tolist(), self.model.pair_actions.tolist(), strict=True)
        for pair, (state, action) in enumerate(pairs):
            table[state][action] = outcomes[starts[pair] : starts[pair + 1]]
        return table


class ByVariables(gymnasium.Env[NDArray[np.int64], int]):
    """A computed model whose observations are its variables, for learners that generalise."""

    def __init__(self, model: ComputedMDP) -> None:
        self._inner, self._states = Environment(model, None, False), model.states
        starts = [span.start for span in model.states.ranges]
        self.observation_space = MultiDiscrete(list(model.states.shape), start=starts)
        self.action_space = self._inner.action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.int64], dict[str, Any]]:
        super().reset(seed=seed)
        position, info = self._inner.reset(seed=seed)
        return np.array(self._states[position], np.int64, ndmin=1), info

    def step(self, action: int) -> tuple[NDArray[np.int64], float, bool, bool, dict[str, Any]]:
        position, reward, terminated, truncated, info = self._inner.step(action)
        observation = np.array(self._states[position], np.int64, ndmin=1)
        return observation, reward, terminated, truncated, info


class VectorEnvironment(VectorEnv[NDArray[np.int64], Any, NDArray[Any]]):
    """Many episodes of a model. One that ends ignores its next action, and begins again."""

    def __init__(
        self,
        model: MDP,
        episode_steps: int | None,
        strict: bool,
        num_envs: int,
        episodes: Episodes | None = None,
    ) -> None:
        self.model, self.num_envs = model, num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.single_observation_space = Discrete(len(model.states))
        self.single_action_space = Discrete(len(model.actions))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._episodes = episodes or _episodes(model, num_envs, episode_steps, strict)
        self._everywhere = np.ones(num_envs, bool)
        self._begun = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.int64], dict[str, Any]]:
        if options and "reset_mask" in options:
            raise ModelError("reset_mask is not supported: episodes begin again by themselves.")
        super().reset(seed=seed)
        self._begun = True
        self._episodes.reset(self.np_random)
        return self._episodes.states.copy(), self._info()

    def step(self, actions: Any) -> tuple[NDArray[np.int64], Floats, Mask, Mask, dict[str, Any]]:
        if not self._begun:
            raise gymnasium.error.ResetNeeded(_NO_RESET)
        episodes, chosen = self._episodes, np.asarray(actions)
        if chosen.shape != (self.num_envs,) or chosen.dtype.kind not in "iu":
            raise ModelError(
                f"Give {self.num_envs:,} positions in model.actions, "
                f"not an array of {chosen.dtype} with shape {chosen.shape}."
            )
        episodes.actions[:] = chosen
        np.logical_or(episodes.terminated, episodes.truncated, out=episodes.restart)
        episodes.step()
        return (
            episodes.states.copy(),
            episodes.rewards.copy(),
            episodes.terminated.copy(),
            episodes.truncated.copy(),
            self._info(),
        )

    def action_masks(self) -> Mask:
        """The actions allowed now, with a row per episode."""
        return self._episodes.masks.astype(bool)

    def _info(self) -> dict[str, Any]:
        return {"action_mask": self._episodes.masks.copy(), "_action_mask": self._everywhere.copy()}
