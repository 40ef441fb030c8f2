"""Search without gradients. Each lane plays one episode with its own parameters."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from banach.analysis.arguments import check_result_size
from banach.learn.approximate.estimators import discounts
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.learner import Learner, LearnerSettings
from banach.learn.approximate.observations import Array
from banach.learn.approximate.rollouts import Batch
from banach.learn.task import Task


@dataclass(frozen=True)
class SearchSettings(LearnerSettings):
    spread: float
    elite: float = 0.0


class ParameterSearch(Learner):
    def __init__(self, task: Task, interface: Interface, settings: Any, key: int) -> None:
        super().__init__(task, interface, settings, key)
        function = self.agent.function
        check_result_size(settings.lanes, function.size, "Use fewer lanes or a smaller policy.")
        self.origin = self.agent.parameters[: function.size]
        self.spread = settings.spread * function.spread()
        self.candidates = self.draw(self.origin, self.spread)

    @abstractmethod
    def select(self, scores: Array) -> None:
        """Set the policy, and the next candidates."""

    def choose(self, rows: Array, masks: Array | None) -> Array:
        outputs = self.agent.function.apply_each(self.candidates, self.agent.encode(rows))
        return self.agent.interface.actions.best(outputs, masks)

    def update(self, batch: Batch) -> None:
        if self.settings.normalize and not self.updates:
            # Scores mean nothing once the scale changes, so the first round sets it for good.
            self.observe(batch.rows[batch.active])
        else:
            self.select((discounts(batch, self.task.discount) * batch.rewards).sum(axis=0))

    def draw(self, mean: Array, deviations: Array) -> Array:
        drawn = mean + deviations * self.rng.standard_normal((self.settings.lanes, len(mean)))
        self.agent.function.constrain(drawn)
        return drawn.astype(self.agent.function.dtype)

    def adopt(self, parameters: Array) -> None:
        self.agent.parameters = np.concatenate([parameters, self.agent.own], dtype=parameters.dtype)


class RandomSearch(ParameterSearch):
    """Half the lanes try new draws. A quarter replay the best so far, and a quarter the last
    round's winner, which takes over only if it wins again: one lucky episode proves little."""

    kept = ("candidates", "total", "rounds")
    total, rounds = 0.0, 0

    def select(self, scores: Array) -> None:
        share, tried = len(scores) // 4, self.candidates
        holder, challenger = tried[0], tried[share]
        if self.rounds:
            self.total += float(scores[:share].mean())
            if (rival := float(scores[share : 2 * share].mean())) > self.total / self.rounds:
                holder, self.total, self.rounds = challenger, rival, 1
            challenger = tried[2 * share + scores[2 * share :].argmax()]
        else:
            holder, challenger = tried[np.argsort(-scores)[:2]]
        self.rounds += 1
        self.adopt(holder)
        self.candidates = self.draw(self.origin, self.spread)
        self.candidates[:share], self.candidates[share : 2 * share] = holder, challenger


class CrossEntropy(ParameterSearch):
    """Fit a Gaussian to the best candidates, and draw from it. The policy is its mean."""

    kept = ("candidates",)

    def select(self, scores: Array) -> None:
        count = max(2, round(self.settings.elite * len(scores)))
        elite = self.candidates[np.argsort(-scores, kind="stable")[:count]]
        # Noise that fades keeps the Gaussian from collapsing before it has arrived.
        noise = self.spread / (2 + self.updates / 2)
        self.adopt(mean := elite.mean(axis=0))
        self.candidates = self.draw(mean, np.sqrt(elite.var(axis=0) + noise**2))
