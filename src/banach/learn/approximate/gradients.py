"""REINFORCE and actor-critic: two weightings of the same gradient step."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from banach.learn.approximate.estimators import advantages, discounts, to_go
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.learner import Learner, LearnerSettings
from banach.learn.approximate.moments import LEAST_SHARE, Moments
from banach.learn.approximate.observations import Array
from banach.learn.approximate.optimizers import ADAMS_STATE, Adam, Optax
from banach.learn.approximate.rollouts import Batch
from banach.learn.tabular.settings import Decay
from banach.learn.task import Task

# A small batch that set its own scale would count for as much without a rare prize as with one.
_STEPS_IN_SCALE, _EPISODES_IN_SCALE = 512, 128
_MOST_LOG_RATIO = 20
_MOST_DIVERGENCE = 0.05  # from the policy that took the steps, after which a batch is put away


@dataclass(frozen=True)
class GradientSettings(LearnerSettings):
    step_size: Decay
    entropy: float
    optimizer: Any


@dataclass(frozen=True)
class ReinforceSettings(GradientSettings):
    returns: str
    baseline: str | None
    discount_visits: bool
    full_batch: int = 1
    """A batch with fewer steps gets a shorter step, so that a rare prize is met in time."""

    @property
    def samples(self) -> int:
        """In one gradient."""
        return self.lanes


@dataclass(frozen=True)
class ActorCriticSettings(GradientSettings):
    trace_decay: float
    clip: float | None
    batch: int
    minibatch: int
    epochs: int

    @property
    def samples(self) -> int:
        """In one gradient."""
        return min(max(self.batch, self.lanes), self.minibatch)


class GradientLearner(Learner):
    values_from = "critic"
    kept: ClassVar[tuple[str, ...]] = ADAMS_STATE

    def __init__(self, task: Task, interface: Interface, settings: Any, key: int) -> None:
        super().__init__(task, interface, settings, key)
        initial, given = self.agent.parameters, settings.optimizer
        self.optimizer = Adam(initial, settings.samples) if given is None else Optax(initial, given)

    def choose(self, rows: Array, masks: Array | None) -> Array:
        return self.agent.sample(rows, masks, self.rng)

    def update(self, batch: Batch) -> None:
        steps = batch.flat()
        self.observe(steps.rows)
        self.improve(batch, steps, self.agent.encode(steps.rows))

    @abstractmethod
    def improve(self, batch: Batch, steps: Batch, x: Array) -> None: ...

    def estimate_advantages(
        self, batch: Batch, standard: Array, trace_decay: float
    ) -> tuple[Array, Array]:
        """The advantages, as ticks x lanes, and the standardised targets for the critic."""
        agent, values = self.agent, np.zeros(batch.rewards.shape)
        values[batch.active] = agent.targets.restore(standard)
        next_values, cut = np.roll(values, -1, axis=0), batch.over.copy()
        cut[-1] = batch.active[-1]
        if (cut := cut & ~batch.terminated).any():
            reached = agent.encode(batch.next_rows[cut])
            next_values[cut] = agent.targets.restore(agent.actor_and_critic(reached)[1])
        gains = advantages(batch, values, next_values, self.task.discount, trace_decay)
        targets = (gains + values)[batch.active]
        agent.targets = agent.targets.including(targets[:, None], LEAST_SHARE * _share(targets))
        return gains, agent.targets.standardise(targets).astype(agent.function.dtype)

    def ascend(
        self,
        x: Array,
        masks: Array | None,
        actions: Array,
        weights: Array,
        targets: Array | None,
        logs: Array | None = None,
        shortening: float = 1.0,
    ) -> float:
        """One step for actor and critic. With the old `logs`, PPO's, which gives the divergence."""
        agent, settings, share, divergence = self.agent, self.settings, 1 / len(x), 0.0
        outputs, values, back = agent.vjp(x)
        now = agent.interface.actions.likelihood(outputs, agent.own, masks, actions)
        if logs is not None:
            change = np.minimum(now.logs - logs, _MOST_LOG_RATIO)
            ratios = np.exp(change)
            clipped = (ratios - 1) * np.sign(weights) > settings.clip
            weights = np.where(clipped, 0, weights * ratios)
            divergence = float((ratios - change).sum()) * share - 1
        slopes = now.slopes(weights * share, settings.entropy * share)
        errors = np.zeros_like(values) if targets is None else (targets - values) * share
        size = shortening * self.decayed(settings.step_size)
        agent.parameters = self.optimizer.step(agent.parameters, back(*slopes, errors), size)
        agent.function.constrain(agent.parameters[: agent.function.size])
        agent.interface.actions.constrain(agent.own)
        return divergence


class Reinforce(GradientLearner):
    settings: ReinforceSettings
    kept = (*GradientLearner.kept, "constant", "scale")
    constant: float | None = None
    """The mean weight in the batch before, which cannot depend on this batch's actions."""
    scale = 0.0
    """The typical size of the sum of the weights in the batches before, for the same reason."""

    def improve(self, batch: Batch, steps: Batch, x: Array) -> None:
        settings, discount, targets = self.settings, self.task.discount, None
        returns, baseline = to_go(batch.rewards, batch.over, discount), np.zeros(batch.over.shape)
        if settings.baseline == "learned":
            standard = self.agent.actor_and_critic(x)[1]
            baseline[batch.active] = self.agent.targets.restore(standard)
            gains, targets = self.estimate_advantages(batch, standard, 1.0)
            returns = gains + baseline
        fading = discounts(batch, discount)
        if settings.returns == "whole":
            returns, baseline = np.broadcast_to(returns[0], returns.shape), fading * baseline
        if settings.baseline == "constant":
            baseline[:] = self.constant or 0.0
            self.constant = float(returns[batch.active].mean())
        weights = returns - baseline
        if settings.discount_visits and settings.returns != "whole":
            weights = fading * weights
        weights = self._scaled(weights[batch.active])
        fullness = min(1, len(x) / settings.full_batch)
        self.ascend(x, steps.masks, steps.actions, weights, targets, None, math.sqrt(fullness))

    def _scaled(self, weights: Array) -> Array:
        """Free of the rewards' units. Their mean is a sum, so long episodes count in full."""
        size = math.sqrt(len(weights) * weights.dot(weights))
        share = min(1.0, max(self.settings.lanes / _EPISODES_IN_SCALE, 1 / (self.updates + 1)))
        # A first prize would otherwise make so long a gradient that Adam took ages to forget it.
        scale = max(self.scale, share * size)
        self.scale = math.hypot(math.sqrt(1 - share) * self.scale, math.sqrt(share) * size)
        return weights * (len(weights) / (scale or 1.0))


class ActorCritic(GradientLearner):
    settings: ActorCriticSettings
    episodic = False
    kept = (*GradientLearner.kept, "scale")
    scale = Moments.standard()
    """Of the latest advantages, so that the units of the rewards do not matter."""

    def improve(self, batch: Batch, steps: Batch, x: Array) -> None:
        agent, settings = self.agent, self.settings
        outputs, standard = agent.actor_and_critic(x)
        logs = agent.interface.actions.likelihood(outputs, agent.own, steps.masks, steps.actions)[0]
        gains, targets = self.estimate_advantages(batch, standard, settings.trace_decay)
        gains = gains[batch.active]
        self.scale = self.scale.including(gains[:, None], _share(gains))
        weights: Array = self.scale.standardise(gains).astype(agent.function.dtype)
        for _ in range(settings.epochs):
            parts = np.array_split(self.rng.permutation(len(x)), -(-len(x) // settings.minibatch))
            divergence = 0.0
            for part in parts:
                masks = None if steps.masks is None else steps.masks[part]
                old = None if settings.clip is None else logs[part]
                taken = x[part], masks, steps.actions[part], weights[part], targets[part], old
                divergence += self.ascend(*taken) / len(parts)
            if divergence > _MOST_DIVERGENCE:
                break


def _share(steps: Array) -> float:
    return min(1.0, len(steps) / _STEPS_IN_SCALE)
