"""The arrays of some runs, as `kernels.learning.layout` describes them."""

from functools import cached_property

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices
from banach.kernels.learning import layout
from banach.kernels.learning.layout import FIRST, PLAN, SECOND, VALUE
from banach.kernels.sampling.draws import Words
from banach.learn.tabular.settings import TabularSettings
from banach.learn.task import Task
from banach.models.mdp import MDP
from banach.models.policies import Rule, StagedPolicy
from banach.planning.arguments import final_values

MOST_NUMBERS = 500_000_000
BUFFER_STEPS = 1 << 16


def check_size(spaces: MDP, task: Task, settings: TabularSettings, runs: int) -> None:
    pairs, stages = len(spaces.pair_actions), task.horizon or 1
    each = settings.table_rows * stages * pairs + 4 * _buffer_length(task, settings) + 64
    if runs * each > MOST_NUMBERS:
        sizes = {"pairs": pairs, "stages": stages, "runs": runs}
        shape = " x ".join(f"{count:,} {name}" for name, count in sizes.items() if count > 1)
        raise ModelError(
            f"Tables for {shape} would hold {runs * each:,} numbers, and the limit "
            f"is {MOST_NUMBERS:,}. Use fewer runs, a shorter horizon or a smaller model."
        )


def _buffer_length(task: Task, settings: TabularSettings) -> int:
    if settings.rule == layout.MONTE_CARLO:
        return min(task.longest_episode or BUFFER_STEPS, BUFFER_STEPS)
    return BUFFER_STEPS if settings.recording else 0


class RunArrays:
    """`spaces` gives the states and their pairs. Its moves are never read."""

    def __init__(self, spaces: MDP, task: Task, settings: TabularSettings, keys: Words) -> None:
        self.spaces, self.settings = spaces, settings
        self.stages, self.n_pairs = task.horizon or 1, len(spaces.pair_actions)
        self.finals = final_values(spaces, task.objective)
        self.lanes = np.zeros(len(keys), layout.LANE)
        fields = settings.lane_fields() | {
            "key": keys,
            "discount": task.discount,
            "episode_steps": task.episode_steps or 0,
            "stage_cells": self.n_pairs if task.horizon else 0,
            "first_offset": (self.stages - 1) * self.n_pairs,
        }
        for name, value in fields.items():
            self.lanes[name] = value
        self.tables = np.zeros((len(keys), settings.table_rows, self.stages * self.n_pairs))
        self.buffers = np.zeros((len(keys), _buffer_length(task, settings), 4))

    def staged(self, run: int, row: int) -> Floats:
        """A row of a run's table, as a view of stages x pairs."""
        view: Floats = self.tables[run, row].reshape(self.stages, self.n_pairs)
        return view

    @cached_property
    def nodes(self) -> Indices:
        """The offsets of each stage's states among the cells."""
        stages = np.arange(self.stages, dtype=np.uint32)[:, None] * np.uint32(self.n_pairs)
        firsts = stages + self.spaces.dynamics.first_pair[:-1]
        return np.append(firsts, np.uint32(self.stages * self.n_pairs))

    def value_rows(self) -> list[int]:
        return [VALUE, FIRST, SECOND] if self.settings.rule == layout.DOUBLE_Q else [VALUE]

    def start_from(self, values: Floats) -> None:
        """Give every action its state's value."""
        by_pair = np.repeat(values, np.diff(self.spaces.dynamics.first_pair))
        for row in self.value_rows():
            self.tables[:, row] = np.tile(by_pair, self.stages)

    def forbid(self, run: int, pairs: Indices) -> None:
        for row in [*self.value_rows(), PLAN] if self.settings.plans else self.value_rows():
            self.staged(run, row)[:, pairs] = -np.inf

    def follow(self, policy: Rule | StagedPolicy) -> None:
        """Lay out each state's cumulative chances, ending in exactly 1."""
        first_pair, plan = self.spaces.dynamics.first_pair, self.staged(0, PLAN)
        if isinstance(policy, StagedPolicy):
            for stage, row in enumerate(plan):
                row[:] = policy.at(stage + 1).pair_probabilities()
        else:
            plan[:] = policy.pair_probabilities()
        counts = np.diff(first_pair)
        for count in np.unique(counts[counts > 0]).tolist():
            pairs = first_pair[:-1][counts == count, None] + np.arange(count)
            sums = plan[:, pairs].cumsum(axis=2)
            plan[:, pairs] = sums / sums[..., -1:]
        self.tables[1:, PLAN] = self.tables[0, PLAN]

    def drop_episode(self, run: int) -> None:
        """Keep what was learned from the episode under way, and leave its return uncounted."""
        lane, rule = self.lanes[run], self.settings.rule
        lane["age"] = lane["gained"] = lane["collected"] = lane["traced"] = 0
        if rule == layout.TD_LAMBDA:
            self.tables[run, FIRST] = 0
        elif rule == layout.MONTE_CARLO:
            lane["filled"] = self.tables[run, SECOND] = 0
