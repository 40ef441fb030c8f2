"""A run of a learner with parameters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from banach.errors import ModelError, NotConverged
from banach.kernels.arrays import Floats
from banach.kernels.runtime.threads import serial_blas
from banach.learn.approximate.agent import Agent
from banach.learn.approximate.classes import Linear
from banach.learn.approximate.fitted import FittedQ
from banach.learn.approximate.gradients import ActorCritic, Reinforce
from banach.learn.approximate.interface import Interface, interface_of, posed
from banach.learn.approximate.learner import Learner, LearnerSettings
from banach.learn.approximate.observations import Features
from banach.learn.approximate.rollouts import NotFinite
from banach.learn.approximate.scoring import AgentScorer, has_table, policy_table, tabulated
from banach.learn.approximate.search import CrossEntropy, RandomSearch
from banach.learn.approximate.vector_envs import vector_env_of
from banach.learn.history import Measures
from banach.learn.run import DETACHED, OTHER_ENVIRONMENT, Run
from banach.learn.task import Task
from banach.models.labels import Labels
from banach.models.mdp import MDP
from banach.planning.action_values import ActionValues

LEARNERS: dict[str, type[Learner]] = {
    "random_search": RandomSearch,
    "cross_entropy": CrossEntropy,
    "reinforce": Reinforce,
    "actor_critic": ActorCritic,
    "fitted_q": FittedQ,
}


class Diverged(NotConverged):
    """A run blew up. `run` has its history, and its last good policy."""

    @property
    def run(self) -> "ApproximateRun":
        """The run, up to where it blew up."""
        run: ApproximateRun = self.solution
        return run


class ApproximateRun(Run):
    """A run that keeps parameters. `values` and `q` are the first run's, in the model's sign."""

    def __init__(
        self,
        learner: str,
        task: Task,
        interface: Interface,
        settings: LearnerSettings,
        keys: Sequence[int],
        record_every: int,
        score: bool,
    ) -> None:
        super().__init__(learner, task, len(keys), record_every)
        self.interface, self.settings = interface, settings
        self.learners = [LEARNERS[learner](task, interface, settings, key) for key in keys]
        self.scorer: AgentScorer | None = None
        if score and task.model is not None:
            self.scorer = AgentScorer(task.model, task.objective, None)
            gaps = self.scorer.gaps()
            for each in self.learners:
                each.rollouts.gaps = gaps
        self.taken = 0
        self.logged = False
        """Whether it learns from a fixed log, so that a step is an iteration."""
        self.sampled = task.env is None
        self.failure: str | None = None
        """Why the run has diverged, if it has."""
        self.environment_id: str | None = None
        self._agents: dict[int, Agent] = {}

    @property
    def steps(self) -> int:
        return self.taken

    @property
    def updates(self) -> int:
        """The batches that the first run has learned from."""
        return self.learners[0].updates

    @property
    def agent(self) -> Agent:
        """The first run's policy, with its parameters."""
        return self.agent_of(0)

    @property
    def states(self) -> Labels:
        """The order of `values`."""
        return self._model().states

    @property
    def values(self) -> Floats:
        """The estimate for each of a model's states, with every step left."""
        model = self._model()
        if self.agent.values_from is None:
            raise ModelError(f"{self.learner} searches for a policy, and estimates no values.")
        values = self.task.sign * tabulated(self.agent, Agent.values)[-1]
        return np.where(model.ended, 0.0, values + 0.0)

    @property
    def q(self) -> ActionValues:
        """The estimate for each of a model's pairs, with every step left."""
        model = self._model()
        if self.agent.values_from != "outputs":
            raise ModelError(f"{self.learner} estimates no action values. fitted_q does.")
        by_pair = tabulated(self.agent, Agent.q)[-1, model.pair_states(), model.pair_actions]
        return ActionValues(model, self.task.sign * by_pair + 0.0)

    def agent_of(self, run: int = 0) -> Agent:
        """A run's policy as it stands, with its parameters. Later steps do not change it."""
        if (run := self._which(run)) not in self._agents:
            self._agents[run] = self.learners[run].agent.snapshot()
        return self._agents[run]

    def policy_of(self, run: int = 0) -> Any:
        """The agent; or on a model the same policy as a table, which `evaluate` takes."""
        agent = self.agent_of(run)
        return policy_table(agent) if has_table(self.interface) else agent

    def advance(self, steps: int = 1, *, progress: bool = True) -> Self:
        # One thread is faster at these sizes, and sums come out alike on any number of cores.
        with serial_blas:
            return super().advance(steps, progress=progress)

    def attach(self, env: Any = None, *, features: Features | None = None) -> Self:
        """Give a run from a file its environment again, and its `features` if it had any."""
        ours = self.interface
        own_features = isinstance(ours.policy, Linear) and callable(ours.policy.features)
        if self.sampled and not own_features:
            raise ModelError("This run holds its own model or log, and needs no environment.")
        if (features is not None) != own_features:
            raise ModelError("Give `features=` if the run had its own, and only then.")
        policy = Linear(features, stack=ours.policy.stack) if features else ours.policy
        theirs = ours if self.sampled else self._connect(env, policy)
        self.interface, self._agents = replace(theirs, policy=policy, model=ours.model), {}
        for each in self.learners:
            each.rollouts.envs = None
            each.agent.interface = each.good.interface = each.rollouts.interface = self.interface
        return self

    def _connect(self, env: Any, policy: Any) -> Interface:
        """Take an environment, if it is like the one that the run had."""
        task = posed(env, self.task.objective, self.task.episode_steps, episodic=True)
        theirs = task.env is not None and interface_of(task, policy, policy)
        lanes = getattr(task.env, "num_envs", self.settings.lanes)
        if not theirs or not _alike(self.interface, theirs) or lanes != self.settings.lanes:
            raise ModelError(OTHER_ENVIRONMENT)
        self.task = replace(self.task, env=task.env)
        self.environment_id = env if isinstance(env, str) else None
        return theirs

    def _model(self) -> MDP:
        if self.interface.model is None or not has_table(self.interface):
            raise ModelError(
                "There is no table of states to list. Ask `run.agent.value(observation)`."
            )
        return self.interface.model

    def _advance_to(self, step: int) -> None:
        if self.failure is not None:
            raise Diverged(self.failure, self)
        self._agents = {}
        for k, each in enumerate(self.learners):
            try:
                with np.errstate(all="ignore"):  # what matters is checked, and reported below
                    self._advance_one(each, step)
            except NotFinite as cause:
                each.agent = each.good.snapshot()
                self.taken = max(self.taken, min(each.rollouts.steps, step - 1))
                which = f"Run {k} of " if self.runs > 1 else ""
                self.failure = (
                    f"{which}{self.learner} diverged after {self.taken:,} steps: {cause}. "
                    "The error's `run` keeps the last good policy. A smaller step_size, another "
                    "policy class or shorter episodes may help."
                )
                raise Diverged(self.failure, self) from None
        self.taken = step

    def _advance_one(self, each: Learner, step: int) -> None:
        if isinstance(each, FittedQ) and self.logged:
            each.iterate_to(step)
            return
        if each.rollouts.envs is None:
            if self.task.env is None and not self.sampled:
                raise ModelError(DETACHED)
            each.rollouts.envs = vector_env_of(self.task, self.settings.lanes, self.environment_id)
            each.rollouts.replay()
        each.advance_to(step)

    def _measure(self) -> Measures:
        episodes, returns, rewards, regret = np.array([e.rollouts.totals for e in self.learners]).T
        measures = self._returns(episodes, returns, rewards)
        if self.scorer is None:
            return measures
        measures |= self.scorer.measure_agents([each.agent for each in self.learners])
        return measures if self.logged else measures | {"regret": regret}


def _alike(first: Interface, second: Interface) -> bool:
    def layout(interface: Interface) -> list[Any]:
        actions = [part for name, part in vars(interface.actions).items() if name[0] != "_"]
        arrays = interface.observations.low, interface.observations.high, *actions
        return [interface.model is None, *(array.tolist() for array in arrays)]

    return layout(first) == layout(second)
