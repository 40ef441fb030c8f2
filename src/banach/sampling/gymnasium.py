"""The classes behind `to_gymnasium`. Importing this needs Gymnasium."""

import operator
from functools import cached_property
from typing import Any, TypeAlias

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete, Space
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Mask
from banach.models.computed.model import ComputedMDP
from banach.models.numbers import as_count
from banach.models.pomdp.model import POMDP
from banach.sampling.computed import ComputedEpisodes
from banach.sampling.episodes import Episodes, outcome_table
from banach.sampling.observer import POMDPEpisodes

Info: TypeAlias = dict[str, Any]


class _Sampler:
    """What the single and the vector form share."""

    np_random: np.random.Generator

    def _sample(
        self, model: Any, count: int, episode_steps: int | None, strict: bool, beliefs: bool
    ) -> tuple[Space[Any], Space[Any]]:
        """Set up the episodes, and give the spaces of one observation and of one action."""
        self.model, self._max_episode_steps = model, episode_steps
        self._seeded_by: np.random.Generator | None = None
        self._episodes: Episodes
        seen: Space[Any] = Discrete(len(model.states))
        if isinstance(model, POMDP):
            self._episodes = episodes = POMDPEpisodes(model, count, episode_steps, beliefs)
            self._observations: Any = episodes.beliefs if beliefs else episodes.seen
            seen = Discrete(len(model.observations) + 1)
            if beliefs:
                seen = Box(0.0, 1.0, (len(model.states),), np.float64)
        else:
            kind = ComputedEpisodes if isinstance(model, ComputedMDP) else Episodes
            self._episodes = kind(model, count, episode_steps, strict)
            self._observations = self._episodes.states
        return seen, Discrete(len(model.actions))

    def _reseed(self) -> None:
        """For a step that finds another `np_random` than the last reset had."""
        if self._seeded_by is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        self._seeded_by = self.np_random
        self._episodes.seed(self.np_random)


class ModelEnv(gymnasium.Env[Any, Any], _Sampler):
    """One episode of a model at a time."""

    def __init__(
        self,
        model: Any,
        episode_steps: int | None = None,
        strict: bool = False,
        beliefs: bool = False,
    ) -> None:
        spaces = self._sample(model, 1, episode_steps, strict, beliefs)
        self.observation_space, self.action_space = spaces

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Any, Info]:
        super().reset(seed=seed)
        self._seeded_by = self.np_random
        self._episodes.reset(self._seeded_by)
        return self._observe()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        if self._seeded_by is None or self._seeded_by is not self._np_random:
            self._reseed()
        episodes = self._episodes
        try:
            episodes.actions[0] = operator.index(action)
        except (TypeError, OverflowError):
            raise ModelError(f"An action is a position in model.actions, not {action!r}.") from None
        episodes.step()
        observation, info = self._observe()
        reward, terminated = episodes.rewards.item(), episodes.terminated.item()
        return observation, reward, terminated, episodes.truncated.item(), info

    def _observe(self) -> tuple[Any, Info]:
        return self._observations.item(), {"action_mask": self._episodes.masks.flatten()}


class MDPEnv(ModelEnv):
    """It publishes its table, as Gymnasium's own tabular environments do."""

    def action_masks(self) -> Mask:
        """The actions allowed now."""
        return self._episodes.masks.ravel().astype(bool)

    @property
    def initial_state_distrib(self) -> Floats:
        """The start."""
        return self._episodes.model.start

    @cached_property
    def P(self) -> dict[int, dict[int, list[tuple[float, int, float, bool]]]]:
        """The allowed actions' outcomes. In a terminal state, every action stays and pays 0."""
        dynamics, (rows, payoffs) = self.model.dynamics, outcome_table(self.model)
        parts = rows.weights, rows.columns, payoffs, dynamics.terminal()[rows.columns]
        outcomes = list(zip(*(part.tolist() for part in parts), strict=True))
        starts, actions = rows.starts.tolist(), range(len(self.model.actions))
        table = {
            state: {action: [(1.0, state, 0.0, True)] for action in actions} if ended else {}
            for state, ended in enumerate(dynamics.terminal().tolist())
        }
        pairs = zip(dynamics.pair_states().tolist(), self.model.pair_actions.tolist(), strict=True)
        for pair, (state, action) in enumerate(pairs):
            table[state][action] = outcomes[starts[pair] : starts[pair + 1]]
        return table


class VariablesEnv(ModelEnv):
    """A computed model whose observations are its variables, for learners that generalise."""

    def __init__(self, model: ComputedMDP) -> None:
        super().__init__(model)
        starts = [span.start for span in model.states.ranges]
        self.observation_space = MultiDiscrete(list(model.states.shape), start=starts)

    def _observe(self) -> tuple[Any, Info]:
        position, info = super()._observe()
        return np.array(self.model.states[position], np.int64, ndmin=1), info


class POMDPEnv(ModelEnv):
    """It has no table `P`, which would give the state away."""

    def _observe(self) -> tuple[Any, Info]:
        shown = self._observations
        observation = shown[0].copy() if shown.ndim > 1 else shown.item()
        return observation, {"state": self._episodes.states.item()}


class LabelledPOMDPEnv(POMDPEnv):
    """For tabular learners: observations and actions are labels, and None comes first."""

    def __init__(self, model: POMDP) -> None:
        super().__init__(model)
        self.shown = [*model.observations, None]

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        return super().step(self.model.actions.index(action))

    def _observe(self) -> tuple[Any, Info]:
        return self.shown[self._observations.item()], {}


class ModelVectorEnv(VectorEnv[Any, Any, Any], _Sampler):
    """Many episodes of a model. One that ends ignores its next action, and begins again."""

    def __init__(
        self, model: Any, num_envs: int, episode_steps: int | None, strict: bool, beliefs: bool
    ) -> None:
        spaces = self._sample(model, num_envs, episode_steps, strict, beliefs)
        self.single_observation_space, self.single_action_space = spaces
        self.observation_space, self.action_space = (batch_space(x, num_envs) for x in spaces)
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP, "render_modes": []}
        self.num_envs, self._everywhere = num_envs, np.ones(num_envs, bool)

    def reset(self, *, seed: Any = None, options: Info | None = None) -> tuple[Any, Info]:
        """`seed` is one number, or a list with a number or None for each episode."""
        if options and "reset_mask" in options:
            raise ModelError("reset_mask is not supported: episodes begin again by themselves.")
        seeds = [None if x is None else as_count(x, "seed") for x in np.array(seed, object).flat]
        if np.ndim(seed) and len(seeds) != self.num_envs:
            raise ModelError(f"Give one seed or {self.num_envs:,} of them, not {len(seeds):,}.")
        if not np.ndim(seed):
            super().reset(seed=seeds.pop())
        elif given := [x for x in seeds if x is not None]:
            self.np_random = np.random.default_rng(given)
        self._seeded_by = self.np_random
        self._episodes.reset(self._seeded_by, seeds)
        return self._observations.copy(), self._info()

    def step(self, actions: Any) -> tuple[Any, Floats, Mask, Mask, Info]:
        if self._seeded_by is None or self._seeded_by is not self._np_random:
            self._reseed()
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
            self._observations.copy(),
            episodes.rewards.copy(),
            episodes.terminated.copy(),
            episodes.truncated.copy(),
            self._info(),
        )

    def _info(self) -> Info:
        return {"action_mask": self._episodes.masks.copy(), "_action_mask": self._everywhere.copy()}


class MDPVectorEnv(ModelVectorEnv):
    def action_masks(self) -> Mask:
        """The actions allowed now, with a row per episode."""
        return self._episodes.masks.astype(bool)


class POMDPVectorEnv(ModelVectorEnv):
    def _info(self) -> Info:
        return {"state": self._episodes.states.copy(), "_state": self._everywhere.copy()}
