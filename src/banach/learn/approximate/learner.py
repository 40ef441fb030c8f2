"""What the learners share: gather a batch, update, and keep the last good policy."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from banach.learn.approximate.agent import Agent
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.observations import Array
from banach.learn.approximate.rollouts import Batch, NotFinite, Rollouts
from banach.learn.tabular.settings import Decay
from banach.learn.task import Task

_LEAST_REPLAY = 10_000  # ticks, after which the lanes start afresh so that resuming stays quick
_LARGEST_PARAMETER, _LARGEST_LOG_DEVIATION = 1e6, 30


@dataclass(frozen=True)
class LearnerSettings:
    lanes: int
    normalize: bool


class Learner(ABC):
    """One run of one method."""

    episodic: ClassVar[bool] = True
    """Whether a batch is an episode in each lane, or else `settings.batch` steps."""
    values_from: ClassVar[str | None] = None
    kept: ClassVar[tuple[str, ...]] = ()
    """The attributes that a saved run needs, beyond those of this class."""

    def __init__(self, task: Task, interface: Interface, settings: Any, key: int) -> None:
        self.task, self.settings = task, settings
        self.rng = np.random.default_rng(key)
        self.agent = Agent(task, interface, self.rng, self.values_from)
        self.good = self.agent.snapshot()
        self.rollouts = Rollouts(task, interface, settings.lanes, self.episodic)
        self.updates = 0

    @abstractmethod
    def choose(self, rows: Array, masks: Array | None) -> Array: ...

    @abstractmethod
    def update(self, batch: Batch) -> None: ...

    def advance_to(self, step: int) -> None:
        rollouts, settings = self.rollouts, self.settings
        ticks = math.inf if self.episodic else max(1, settings.batch // settings.lanes)
        longest_replay = max(_LEAST_REPLAY, 10 * (self.task.longest_episode or _LEAST_REPLAY))
        while True:
            unseeded, long = rollouts.seed is None, len(rollouts.action_log) > longest_replay
            if not rollouts.ticks and (unseeded or long or rollouts.stalled):
                rollouts.begin(int(self.rng.integers(2**30)))
            if (batch := rollouts.collect(self.choose, ticks, step)) is None:
                return
            if batch.active.any():
                self.note_rewards(batch.rewards[batch.active], batch.terminated[batch.active])
                self.learn(batch)

    def note_rewards(self, rewards: Array, terminated: Array) -> None:
        self.agent.rewards = self.agent.rewards.including(rewards, terminated)

    def learn(self, batch: Any) -> None:
        self.good = self.agent.snapshot()
        self.update(batch)
        self.updates += 1
        self.check()

    def check(self) -> None:
        if not np.abs(self.agent.parameters).max() < _LARGEST_PARAMETER:
            raise NotFinite("the parameters have blown up")
        if not (np.abs(self.agent.own) < _LARGEST_LOG_DEVIATION).all():
            raise NotFinite("the deviation of the actions has blown up or vanished")

    def observe(self, rows: Array) -> None:
        """Let these rows count in the scale of the inputs."""
        if self.settings.normalize:
            self.agent.observe(rows)

    def decayed(self, decay: Decay) -> float:
        fading = float((decay.visits / (decay.visits + self.updates)) ** decay.power)
        return decay.end + (decay.start - decay.end) * fading
