"""Models, policies and objectives as archive records. Reading one validates it afresh."""

from collections.abc import Callable
from typing import Any

import numpy as np

from banach.formats.archive.container import Record, vector
from banach.formats.archive.rules import pack_rules, unpack_rules
from banach.kernels.arrays import Indices
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft
from banach.models.build.boundary import start_of
from banach.models.build.distributions import Wording, distributions
from banach.models.build.modify import reassemble
from banach.models.chain import MarkovChain
from banach.models.data import NamedData
from banach.models.logged import COUNTS
from banach.models.mdp import MDP
from banach.models.objectives import OBJECTIVES, Objective, stated_discount
from banach.models.policies import Rule, StagedPolicy
from banach.models.policies.coerce import as_values
from banach.models.split import Outline, no_share

_OBJECTIVES = {kind.name: kind for kind in OBJECTIVES}


def offsets_in(record: Record, name: str, count: int | None, total: int) -> Indices:
    """Offsets that cut `total` entries into `count` runs. Kernels would trust wrong ones."""
    starts: Indices = vector(record, name, np.uint32, None if count is None else count + 1)
    if starts[0] != 0 or starts[-1] != total or (starts[1:] < starts[:-1]).any():
        raise ValueError(f"its {name} do not fit the arrays that they index")
    return starts


def rows_in(record: Record, height: int) -> Rows:
    """Rows saved by `Rows._asdict`. Their columns and weights are still to be checked."""
    columns = vector(record, "columns", np.uint32)
    weights = vector(record, "weights", np.float64, len(columns))
    return Rows(offsets_in(record, "starts", height, len(columns)), columns, weights)


def pack_mdp(model: MDP) -> Record:
    model = model.store()
    rows, rewards = model.outcomes or (model.dynamics.rows, model.rewards)
    by_pair = dict(model.data.by_pair)
    return {
        "states": model.states,
        "actions": model.actions,
        "start": model.start,
        "minimize": model.minimize,
        "discount": model.discount,
        "first_pair": model.dynamics.first_pair,
        "pair_actions": model.pair_actions,
        "rows": rows._asdict(),
        "rewards": rewards,
        "by_outcome": model.outcomes is not None,
        COUNTS: by_pair.pop(COUNTS, None),  # where the first release looks for them
        "pair_data": by_pair,
        "outcome_data": dict(model.data.by_outcome),
    }


def unpack_mdp(record: Record) -> MDP:
    return SavedModel(record).read(0, len(record["states"]))


class SavedModel:
    """What `pack_mdp` wrote. Its arrays may still be on disk, and then `whole` reads one."""

    def __init__(self, record: Record, whole: Callable[[Any], Any] = np.asarray) -> None:
        states, actions, rows = record["states"], record["actions"], record["rows"]
        small = {name: whole(record[name]) for name in ("start", "first_pair", "pair_actions")}
        self.pair_actions: Indices = vector(small, "pair_actions", np.uint32)
        if self.pair_actions.max() >= len(actions):
            raise ValueError("an action is out of range")
        pairs, self.by_outcome = len(self.pair_actions), record["by_outcome"]
        self.first_pair = offsets_in(small, "first_pair", len(states), pairs)
        self.starts = vector(rows, "starts", np.uint32, pairs + 1)
        self.columns = vector(rows, "columns", np.uint32)
        entries = len(self.columns)
        self.weights = vector(rows, "weights", np.float64, entries)
        self.rewards = vector(record, "rewards", np.float64, entries if self.by_outcome else pairs)
        if (self.starts[0], self.starts[-1]) != (0, entries):
            raise ValueError("its starts do not fit the arrays that they index")

        counts = {} if record[COUNTS] is None else {COUNTS: record[COUNTS]}
        by_pair, by_outcome = counts | record.get("pair_data", {}), record.get("outcome_data", {})
        self.data = NamedData(
            {name: whole(vector(by_pair, name, None, pairs)) for name in by_pair},
            {name: vector(by_outcome, name, None, entries) for name in by_outcome},
        )
        start, discount = vector(small, "start", np.float64, len(states)), record["discount"]
        if not np.allclose(start, normalised := start_of(states, start), rtol=1e-15, atol=0):
            start = normalised
        discount = None if discount is None else stated_discount(discount)
        plain = states, actions, start, bool(record["minimize"]), discount
        self.outline = Outline(*plain, self.first_pair, self.pair_actions)

    def extents(self, begin: int, end: int) -> tuple[slice, slice]:
        """The pairs and the entries of these states."""
        low, high = int(self.first_pair[begin]), int(self.first_pair[end])
        if not self.starts[low] <= self.starts[high] <= len(self.columns):
            raise ValueError("its starts do not fit the arrays that they index")
        return slice(low, high), slice(int(self.starts[low]), int(self.starts[high]))

    def read(self, begin: int, end: int) -> MDP:
        """The model in which only these states have actions. Its rows are validated afresh."""
        outline, (pairs, entries) = self.outline, self.extents(begin, end)
        ended = np.ones(len(outline.states), bool)
        ended[begin:end] = np.diff(outline.first_pair[begin : end + 1]) == 0
        if ended.all():
            return MDP(*outline[:4], no_share(len(ended)), self.pair_actions[:0])
        columns, weights = self.columns[entries], self.weights[entries]
        shifted = {"starts": self.starts[pairs.start : pairs.stop + 1] - np.uint32(entries.start)}
        rows = Rows(offsets_in(shifted, "starts", None, len(columns)), columns, weights)
        choices = np.diff(self.first_pair[begin : end + 1])
        owners = np.repeat(np.arange(begin, end, dtype=np.uint32), choices)
        rewards = self.rewards[entries if self.by_outcome else pairs]
        parts = owners, self.pair_actions[pairs], rows, rewards, self.by_outcome
        draft = Draft(outline.states, outline.actions, *parts, data=self.data.take(pairs, entries))
        return reassemble(draft, outline, ended)


def pack_chain(chain: MarkovChain) -> Record:
    rows = chain.rows._asdict()
    return {"states": chain.states, "start": chain.start, "rows": rows, "rewards": chain.rewards}


def unpack_chain(record: Record) -> MarkovChain:
    states, rewards = record["states"], record["rewards"]
    rows, start = rows_in(record["rows"], len(states)), vector(record, "start", np.float64)
    rows = distributions(rows, states, Wording(lambda row: f"row {row}"), stored=True)
    start_of(states, start)
    if rewards is not None:
        vector(record, "rewards", np.float64, len(states))
    return MarkovChain.of_rows(states, rows, start, rewards)


def pack_policy(policy: Rule | StagedPolicy) -> Record:
    return {"model": pack_mdp(policy.model), "policy": pack_rules(policy)}


def unpack_policy(record: Record) -> Rule | StagedPolicy:
    return unpack_rules(unpack_mdp(record["model"]), record["policy"])


def pack_objective(model: MDP, objective: Objective) -> Record:
    settings: dict[str, Any] = dict(vars(objective))
    if (final := settings.get("final_values")) is not None:
        settings["final_values"] = as_values(model, final, "final values", 0.0)
    return {"name": objective.name, "settings": settings}


def unpack_objective(record: Record) -> Objective:
    objective: Objective = _OBJECTIVES[record["name"]](**record["settings"])
    return objective
