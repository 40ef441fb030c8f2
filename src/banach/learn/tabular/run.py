"""A run of a tabular learner."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.kernels.learning.layout import VALUE, VISITS
from banach.kernels.sampling.draws import Words
from banach.learn.history import Measures
from banach.learn.run import DETACHED, OTHER_ENVIRONMENT, Run
from banach.learn.scoring import Scorer
from banach.learn.tabular import free_loops, posterior
from banach.learn.tabular.evidence import SeenMoves, with_buffer
from banach.learn.tabular.experience import EnvironmentExperience, ModelExperience
from banach.learn.tabular.memory import RunArrays
from banach.learn.tabular.policies import GreedyPolicy
from banach.learn.tabular.settings import PosteriorSampling, TabularSettings
from banach.learn.tabular.spaces import blank_model
from banach.learn.task import Task, check_steps_left, model_and_environment
from banach.models.labels import Label, Labels
from banach.models.mdp import MDP
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import MappedRules
from banach.planning.action_values import ActionValues
from banach.planning.bellman.sparse import SparseOperator


class Transition(NamedTuple):
    """One step, in the model's own labels and sign."""

    state: Label
    action: Label
    reward: float
    next_state: Label


class TabularRun(Run):
    """A run that keeps a table of values. Numbers are in the model's own sign."""

    def __init__(
        self,
        task: Task,
        spaces: MDP,
        settings: TabularSettings,
        followed: Rule | StagedPolicy | None,
        keys: Words,
        record_every: int,
        score: bool,
    ) -> None:
        super().__init__(settings.learner, task, len(keys), record_every)
        self.settings, self.followed = settings, followed
        self.memory = RunArrays(spaces, task, settings, keys)
        self._operator = SparseOperator(spaces.dynamics, 1.0)
        if score and task.model is not None:
            self.scorer = Scorer(task.model, task.objective, followed)
        if followed is not None:
            self.memory.follow(followed)
        self.evidence = [SeenMoves()] * len(keys) if settings.free_loops else []
        if isinstance(settings.exploration, PosteriorSampling):
            self.evidence = [posterior.prior(task, settings.exploration.reward_range)] * len(keys)
        self._estimated: dict[int, Floats] = {}
        self.action_logs: list[list[int]] | None = None if task.env is None else [[] for _ in keys]
        self._experience: ModelExperience | EnvironmentExperience | None = None

    @property
    def steps(self) -> int:
        return int(self.memory.lanes["step"][-1])

    @property
    def states(self) -> Labels:
        """The order of `values`. An environment's are its observations, and then "end"."""
        return self.memory.spaces.states

    @property
    def values(self) -> Floats:
        """The first run's estimate for each of `states`."""
        return self.values_of()

    @property
    def q(self) -> ActionValues:
        """The first run's estimate for each pair."""
        return self.q_of()

    @property
    def visits(self) -> ActionValues:
        """How often the first run has taken each action."""
        counts = self.memory.staged(0, VISITS).sum(axis=0)
        return ActionValues(self.memory.spaces, counts, "visits")

    @property
    def position(self) -> tuple[Label, Label] | None:
        """The first run's state, and the action that it will take. None between episodes."""
        lane = self.memory.lanes[0]
        return self._named(int(lane["cell"] - lane["offset"])) if lane["age"] else None

    @property
    def last_step(self) -> Transition | None:
        """The step that the first run has just learned from. None before the first."""
        lane = self.memory.lanes[0]
        if not lane["step"]:
            return None
        outcome = self.task.sign * float(lane["paid"]) + 0.0, self.states[int(lane["reached"])]
        return Transition(*self._named(int(lane["taken"])), *outcome)

    def values_of(self, run: int = 0, steps_left: int | None = None) -> Floats:
        """A run's estimate for each state. Under a horizon, by default with every step left."""
        cells = self._stage(run, steps_left)
        if self.followed is None:
            values = self._operator.best(cells)[1]
        else:
            values = self._operator.chosen(cells, self._operator.dynamics.first_pair[:-1])
        return self.task.sign * values + 0.0

    def q_of(self, run: int = 0, steps_left: int | None = None) -> ActionValues:
        """A run's estimate for each pair."""
        if self.followed is not None:
            raise ModelError(f"{self.learner} learns the values of states. Read `values`.")
        by_pair = self.task.sign * self._stage(run, steps_left) + 0.0
        return ActionValues(self.memory.spaces, by_pair)

    def policy_of(self, run: int = 0) -> Any:
        """A run's greedy policy, or the policy that it evaluates."""
        if self.followed is not None:
            return self.followed
        spaces, space = self.memory.spaces, getattr(self.task.env, "action_space", None)
        pairs = [self._operator.best(stage)[0] for stage in self._estimates(run)]
        rules = MappedRules(pairs, partial(GreedyPolicy, spaces, action_space=space))
        return StagedPolicy(spaces, rules) if self.task.horizon else rules[0]

    def advance(self, steps: int = 1, *, progress: bool = True) -> Self:
        try:
            return super().advance(steps, progress=progress)
        finally:
            if isinstance(self._experience, EnvironmentExperience):
                self._experience.pause()

    def attach(self, env: Any) -> Self:
        """Give a run that was loaded from a file its environment again, or the id of one."""
        if self.action_logs is None:
            raise ModelError("This run samples its own model, and needs no environment.")
        model, env = model_and_environment(env)
        ours, theirs = self.memory.spaces, model or blank_model(env)
        if env is None or not _alike(ours, theirs):
            raise ModelError(OTHER_ENVIRONMENT)
        self.task, self._experience = replace(self.task, env=env), None
        return self

    def _portable_state(self) -> dict[str, Any]:
        return vars(self) | {"_experience": None}

    def _named(self, pair: int) -> tuple[Label, Label]:
        spaces = self.memory.spaces
        state = spaces.states[int(self._operator.owners[pair])]
        return state, spaces.actions[spaces.pair_actions[pair]]

    def _stage(self, run: int, steps_left: int | None) -> Floats:
        check_steps_left(steps_left, self.task.horizon)
        stage: Floats = self._estimates(run)[int(steps_left or 0) - 1]
        return stage

    def _estimates(self, run: int) -> Floats:
        """Stages x pairs. Reading them changes nothing that the run goes on from."""
        run, memory = self._which(run), self.memory
        if not self.settings.derives_values:
            return memory.staged(run, VALUE)
        if run not in self._estimated:
            estimate = free_loops.corrected_q if self.settings.free_loops else posterior.estimate
            evidence = with_buffer(self.evidence[run], memory, run)
            self._estimated[run] = estimate(evidence, memory, run, self.task)
        return self._estimated[run].reshape(memory.stages, -1)

    def _advance_to(self, step: int) -> None:
        experience = self._experience = self._experience or self._new_experience()
        self._estimated.clear()
        while self.evidence and self.steps < step:
            for run, evidence in enumerate(self.evidence):
                if evidence.due == self.steps:
                    self.evidence[run] = self._review_moves(evidence, run)
            experience.advance_to(min(step, self.evidence[0].due))
        experience.advance_to(step)

    def _review_moves(self, evidence: SeenMoves, run: int) -> SeenMoves:
        if self.settings.plans:
            evidence = posterior.plan(evidence, self.memory, run, self.task)
        else:
            evidence = free_loops.gather(evidence, self.memory, run)
        if self.settings.free_loops and not self.memory.lanes["filled"][run]:
            free_loops.correct_table(evidence, self.memory, run, self.task)
        return evidence

    def _new_experience(self) -> ModelExperience | EnvironmentExperience:
        if self.action_logs is None:
            return ModelExperience(self.memory.spaces, self.memory)
        if self.task.env is None:
            raise ModelError(DETACHED)
        return EnvironmentExperience(self.task, self.memory, self.action_logs)

    def _measure(self) -> Measures:
        lanes = self.memory.lanes
        measures = self._returns(lanes["episodes"], lanes["returns"], lanes["rewards"])
        if self.scorer is None:
            return measures
        tables = self.memory.tables
        if self.settings.derives_values:
            tables = tables.copy()
            tables[:, VALUE] = [self._estimates(run).ravel() for run in range(self.runs)]
        return measures | self.scorer.measure(tables, self.memory.nodes)


def _alike(first: MDP, second: MDP) -> bool:
    ours, theirs = first.dynamics, second.dynamics
    return (
        (first.states, first.actions) == (second.states, second.actions)
        and np.array_equal(ours.first_pair, theirs.first_pair)
        and np.array_equal(ours.rows.columns, theirs.rows.columns)
        and np.allclose(ours.rows.weights, theirs.rows.weights)
        and np.allclose(ours.rewards, theirs.rewards)
    )
