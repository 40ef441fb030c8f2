"""REINFORCE and actor-critic: two weightings of the same gradient step."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from banach.learn.approximate.estimators import advantages, discounts, to_go
from banach.learn.approximate.interface import Interface
from banach.learn.approximate.learner import Learner, Settings
from banach.learn.approximate.observations import Array
from banach.learn.approximate.optimizers import ADAMS_STATE, Adam, Optax
from banach.learn.approximate.rollouts import Batch
from banach.learn.tabular.settings import Decay
from banach.learn.task import Task

_FADING = 0.1  # the least share of a batch in the scale of the values
_MOST_DIVERGENCE = 0.05  # from the policy that took the steps, after which a batch is put away


@dataclass(frozen=True)
class GradientSettings(Settings):
    step_size: Decay
    entropy: float
    optimizer: Any


@dataclass(frozen=True)
class ReinforceSettings(GradientSettings):
    returns: str
    baseline: str | None
    discount_visits: bool


@dataclass(frozen=True)
class ActorCriticSettings(GradientSettings):
    trace_decay: float
    clip: float | None
    batch: int
    minibatch: int
    epochs: int


class PolicyGradient(Learner):
    values_from = "critic"
    kept: ClassVar[tuple[str, ...]] = ADAMS_STATE

    def __init__(self, task: Task, interface: Interface, settings: Any, key: int) -> None:
        super().__init__(task, interface, settings, key)
        self.settings, parameters, given = settings, self.agent.parameters, settings.optimizer
        self.optimizer = Adam(parameters) if given is None else Optax(parameters, given)

    def choose(self, rows: Array, masks: Array | None) -> Array:
        return self.agent.sample(rows, masks, self.rng)

    def update(self, batch: Batch) -> None:
        steps = batch.flat()
        self.observe(steps.rows)
        self.improve(batch, steps, self.agent.encode(steps.rows))

    @abstractmethod
    def improve(self, batch: Batch, steps: Batch, x: Array) -> None: ...

    def criticise(self, batch: Batch, standard: Array, trace_decay: float) -> tuple[Array, Array]:
        """The advantages, as ticks x lanes, and the standardised targets for the critic."""
        agent, values = self.agent, np.zeros(batch.rewards.shape)
        values[batch.active] = agent.targets.restore(standard)
        next_values, cut = np.roll(values, -1, axis=0), batch.over.copy()
        cut[-1] = batch.active[-1]
        if (cut := cut & ~batch.terminated).any():
            next_values[cut] = agent.values(batch.next_rows[cut])
        gains = advantages(batch, values, next_values, self.task.discount, trace_decay)
        targets = (gains + values)[batch.active]
        agent.targets = agent.targets.including(targets[:, None], _FADING)
        return gains, agent.targets.standardise(targets).astype(agent.function.dtype)

    def ascend(
        self,
        x: Array,
        masks: Array | None,
        actions: Array,
        weights: Array,
        targets: Array | None,
        logs: Array | None = None,
    ) -> float:
        """One step for actor and critic. With the old `logs`, PPO's, which gives the divergence."""
        agent, settings, share, divergence = self.agent, self.settings, 1 / len(x), 0.0
        outputs, values, back = agent.pull(x)
        now = agent.interface.actions.likelihood(outputs, agent.own, masks, actions)
        if logs is not None:
            change = np.minimum(now.logs - logs, 20)
            ratios = np.exp(change)
            clipped = (ratios - 1) * np.sign(weights) > settings.clip
            weights = np.where(clipped, 0, weights * ratios)
            divergence = float((ratios - change).sum()) * share - 1
        slopes = now.slopes(weights * share, settings.entropy * share)
        errors = np.zeros_like(values) if targets is None else (targets - values) * share
        size = self.decayed(settings.step_size)
        agent.parameters = self.optimizer.step(agent.parameters, back(*slopes, errors), size)
        agent.function.constrain(agent.parameters[: agent.function.size])
        return divergence


class Reinforce(PolicyGradient):
    settings: ReinforceSettings
    kept = (*PolicyGradient.kept, "constant")
    constant: float | None = None
    """The mean weight in the batch before, which cannot depend on this batch's actions."""

    def improve(self, batch: Batch, steps: Batch, x: Array) -> None:
        settings, discount, targets = self.settings, self.task.discount, None
        returns, baseline = to_go(batch.rewards, batch.over, discount), np.zeros(batch.over.shape)
        if settings.baseline == "learned":
            standard = self.agent.judge(x)[1]
            baseline[batch.active] = self.agent.targets.restore(standard)
            gains, targets = self.criticise(batch, standard, 1.0)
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
        self.ascend(x, steps.masks, steps.actions, _unit(weights[batch.active]), targets)


class ActorCritic(PolicyGradient):
    settings: ActorCriticSettings
    episodic = False

    def __init__(self, task: Task, interface: Interface, settings: Any, key: int) -> None:
        super().__init__(task, interface, settings, key)
        self.ticks = max(1, settings.batch // settings.lanes)

    def improve(self, batch: Batch, steps: Batch, x: Array) -> None:
        agent, settings = self.agent, self.settings
        outputs, standard = agent.judge(x)
        logs = agent.interface.actions.likelihood(outputs, agent.own, steps.masks, steps.actions)[0]
        gains, targets = self.criticise(batch, standard, settings.trace_decay)
        gains = gains[batch.active]
        weights: Array = _unit(gains - gains.mean()).astype(agent.function.dtype)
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


def _unit(weights: Array) -> Array:
    """Scaled to a mean square of 1, so that the units of the rewards do not matter."""
    scaled: Array = weights / (np.sqrt(np.mean(weights**2)) or 1.0)
    return scaled
