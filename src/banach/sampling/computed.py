"""Episodes of a model that stores no transitions."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices
from banach.kernels.computed import loops
from banach.models.computed.model import ComputedMDP
from banach.sampling.episodes import Episodes
from banach.sampling.streams import stream_keys

_STRETCH = 1 << 14


class _Starts:
    """Draws first states. With `live`, never a terminal one."""

    def __init__(self, model: ComputedMDP, live: bool) -> None:
        self._count, self._positions, self._sums = len(model.states), None, None
        terminal = model.survey.terminal  # no unchecked outcome may be drawn
        if model.start_support is not None:
            self._positions, chances = model.start_support
            if live and terminal:
                chances = np.where(model.ended[self._positions], 0.0, chances)
            if not chances.any():
                raise ModelError("The model starts in a terminal state, so no step can be taken.")
            self._sums = chances.cumsum()
        elif terminal:
            self._positions = np.flatnonzero(~model.ended).astype(np.uint32)
            self._count = len(self._positions)

    def draw(self, rng: np.random.Generator, count: int) -> Indices:
        if self._sums is None:
            picks = rng.integers(self._count, size=count)
        else:
            picks = self._sums.searchsorted(rng.random(count) * self._sums[-1], side="right")
        return picks.astype(np.uint32) if self._positions is None else self._positions[picks]


class ComputedEpisodes(Episodes):
    model: ComputedMDP

    def _prepare(self) -> None:
        self._starts = _Starts(self.model, live=False)

    def seed(self, rng: np.random.Generator) -> None:
        self._rng = np.random.default_rng(rng.bit_generator.random_raw(2))

    def step(self) -> None:
        states, actions, restart = self.states, self.actions, self.restart
        moving = ~(restart | self.terminated)
        wrong = moving & ((actions < 0) | (actions >= len(self.model.actions)))
        if self._strict and not wrong.any():
            wrong = moving & (self.masks[np.arange(len(states)), actions * moving] == 0)
        if wrong.any():
            raise self._refusal(int(states[wrong][0]), int(actions[wrong][0]))
        if count := int(np.count_nonzero(restart)):
            states[restart], self._ages[restart] = self._starts.draw(self._rng, count), -1
        results = self.rewards, self.masks, self.terminated
        uniforms = self._rng.random(len(states))
        self.model.kernel(loops.step_lanes)(states, actions, restart, uniforms, *results)
        if self.model.minimize:
            np.subtract(0.0, self.rewards, out=self.rewards)
        self._ages += 1
        np.greater_equal(self._ages, self._most_steps, out=self.truncated)


def stretches(
    model: ComputedMDP, choices: Indices | None, episode_steps: int | None, seed: int | None
) -> Iterator[tuple[NDArray[Any], Floats]]:
    """An endless run, as the trails and rewards of `kernels.computed.loops.walk`."""
    rng, starts = np.random.default_rng(stream_keys(seed, 2)), _Starts(model, True)
    policy, place = np.empty(0, np.uint32) if choices is None else choices, (0, 0)
    while True:
        trail, rewards = np.empty((_STRETCH, 4), np.uint32), np.empty(_STRETCH)
        chance = starts.draw(rng, _STRETCH), rng.random((_STRETCH, 2))
        place = model.kernel(loops.walk)(
            *place, episode_steps or 0, policy, *chance, trail, rewards
        )
        yield trail, rewards
