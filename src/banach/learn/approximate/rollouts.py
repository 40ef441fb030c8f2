"""The one loop through which every learner here meets its problem."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from banach.learn.approximate.interface import Interface
from banach.learn.approximate.observations import Array
from banach.learn.approximate.vector_envs import VectorEnv
from banach.learn.task import Task
from banach.planning.arguments import final_values


class NotFinite(ArithmeticError):
    """Says which numbers have blown up."""


class Batch(NamedTuple):
    """Steps, as ticks x lanes. Where a lane was not `active`, its entries mean nothing."""

    rows: Array
    masks: Array | None
    actions: Array
    rewards: Array
    next_rows: Array
    next_masks: Array | None
    terminated: Array
    """Whether nothing follows. A time limit is `over`, but not this."""
    over: Array
    active: Array

    def flat(self) -> "Batch":
        """The steps that were taken, along one axis."""
        return self.each(lambda part: part[self.active])

    def each(self, change: Callable[[Array], Array]) -> "Batch":
        parts: list[Any] = [None if part is None else change(part) for part in self]
        return Batch(*parts)


class Rollouts:
    """Lanes that step together. If `episodic`, each plays one episode and then waits.

    The seed and the log of actions are enough to put new environments where these are.
    """

    def __init__(self, task: Task, interface: Interface, lanes: int, episodic: bool) -> None:
        self.lanes, self.episodic, self.interface = lanes, episodic, interface
        self.envs: VectorEnv | None = None
        self.seed: int | None = None
        self.action_log: list[Array] = []
        self.ticks: list[Batch] = []
        self.saved_ticks = 0
        """For a run from a file, how many the batch had. `replay` recovers them."""
        self.latest: Batch | None = None
        """The last tick, which outlasts its batch."""
        self.steps = 0
        self.totals = np.zeros(4)
        """Episodes that are over, the sums of their returns with and without discount; regret."""
        self.gaps: Array | None = None
        """Stages x states x actions: what a step adds to the regret."""
        self._discount, self._horizon = task.discount, task.horizon
        self._limit = min(task.episode_steps or np.inf, task.horizon or np.inf)
        self._finals = None
        if task.horizon and task.model is not None:
            self._finals = final_values(task.model, task.objective)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"envs": None}

    def begin(self, seed: int) -> None:
        """Start an episode in every lane. Those under way are dropped."""
        assert self.envs is not None
        self.envs.reset(seed)
        self.seed, self.action_log = seed, []
        self.active, self._ages = np.ones(self.lanes, bool), np.zeros(self.lanes, np.int64)
        self._returns = np.zeros((2, self.lanes))
        self.rows, self.masks = self._look(None)

    def replay(self) -> None:
        """Bring new environments to where the log of actions ends."""
        if self.seed is None:
            return
        action_log, steps, totals = self.action_log, self.steps, self.totals.copy()
        ticks, self.ticks, self.saved_ticks = len(self.ticks) or self.saved_ticks, [], 0
        self.begin(self.seed)
        for left, actions in zip(range(len(action_log), 0, -1), action_log, strict=True):
            self.step(actions)
            if left > ticks:
                self.ticks.clear()
        self.steps, self.totals = steps, totals

    def collect(
        self, choose: Callable[[Array, Array | None], Array], ticks: float, most_steps: float
    ) -> Batch | None:
        """Step until there are enough ticks or no lane can go on; or None, at `most_steps`."""
        while len(self.ticks) < ticks and not self.stalled:
            if self.steps + np.count_nonzero(self.active) > most_steps:
                return None
            self.step(choose(self.rows, self.masks))
        fields: list[Any] = [_stacked(parts) for parts in zip(*self.ticks, strict=True)]
        self.ticks = []
        return Batch(*fields)

    @property
    def stalled(self) -> bool:
        assert self.envs is not None
        return not self.active.any() and (self.episodic or not self.envs.pending)

    def step(self, actions: Array) -> None:
        envs, active, rows, masks = self.envs, self.active, self.rows, self.masks
        assert envs is not None
        if actions.dtype.kind == "f" and not np.isfinite(actions).all():
            raise NotFinite("the policy chose an action that is not finite")
        if self.gaps is not None:
            stages = np.maximum((self._horizon or 0) - 1 - self._ages, 0)
            self.totals[3] += self.gaps[stages, envs.observations, actions][active].sum()
        paid, ended, truncated = envs.step(self.interface.actions.for_environment(actions), active)
        rewards, terminated = np.where(active, paid, np.float64(0)), ended & active
        weights = self._discount**self._ages
        self._ages += 1
        self.rows, self.masks = reached = self._look(rows)
        if not np.isfinite(rewards.sum() + (self.rows.dtype.kind == "f" and self.rows.sum())):
            raise NotFinite("the environment gave a reward or an observation that is not finite")
        if self._horizon:
            last = active & ~terminated & (self._ages == self._horizon)
            if self._finals is not None:
                rewards += self._discount * last * self._finals[envs.observations]
            terminated |= last
        over = terminated | (active & (truncated | (self._ages >= self._limit)))
        self._returns[0] += weights * rewards
        self._returns[1] += rewards
        self.steps += int(np.count_nonzero(active))
        self.action_log.append(actions)
        self.latest = Batch(rows, masks, actions, rewards, *reached, terminated, over, active)
        self.ticks.append(self.latest)
        if over.any():
            self.totals[:3] += np.count_nonzero(over), *self._returns[:, over].sum(axis=1)
            self.active = active & ~over
        if not self.episodic and not self.active.all():
            self._restart(envs.restart(~self.active))

    def _restart(self, begun: Array) -> None:
        if not begun.any():
            return
        self._ages[begun], self._returns[:, begun], self.active = 0, 0, self.active | begun
        rows, masks = self._look(None)
        self.rows = np.where(begun[:, None], rows, self.rows)
        if masks is not None or self.masks is not None:
            new, old = (True if part is None else part for part in (masks, self.masks))
            self.masks = np.where(begun[:, None], new, old)

    def _look(self, before: Array | None) -> tuple[Array, Array | None]:
        envs, interface = self.envs, self.interface
        assert envs is not None
        numbers = interface.observations.numbers(envs.observations)
        rows = interface.observations.rows(numbers, self._ages, before)
        if interface.model is not None:
            return rows, None if interface.masks is None else interface.masks[envs.observations]
        if (masks := envs.masks) is None:
            return rows, None
        return rows, masks | ~masks.any(axis=1, keepdims=True)  # none, at an ending


def _stacked(parts: tuple[Array | None, ...]) -> Array | None:
    """A tick with no masks allows every action."""
    if (given := next((part for part in parts if part is not None), None)) is None:
        return None
    return np.array([np.ones_like(given) if part is None else part for part in parts])
