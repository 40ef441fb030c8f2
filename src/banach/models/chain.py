"""The Markov chain."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.display import Displayed
from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.linalg.rows import Rows, owners_of
from banach.models.build.boundary import Start, is_mapping, start_of
from banach.models.build.distributions import Wording, check_rows, tidy_rows
from banach.models.build.faults import Faults, refuse_where
from banach.models.build.matrices import floats, is_pandas, numbers, rows_from, rows_from_entries
from banach.models.labels import Label, Labels, encode, named
from banach.models.mdp import MDP, unused_in_words
from banach.models.numbers import read_only
from banach.models.pomdp.model import POMDP

if TYPE_CHECKING:
    import pandas as pd
    from scipy.sparse import csr_array

_NO_EXIT = "If it is absorbing, give it a probability of 1 of staying."


@dataclass(frozen=True, eq=False, repr=False, init=False)
class MarkovChain(Displayed):
    """A finite Markov chain. `banach.chains` analyses it, and builds one from other sources.

    Args:
        matrix: Probabilities with row = from and column = to: a dense or sparse matrix, a
            DataFrame labelled by state, or a mapping `{state: {next_state: probability}}`.
        states: Labels for the rows of a matrix. Default: the numbers from 0.
        start: A state, or a mapping to probabilities. Default: uniform.
    """

    states: Labels
    """The labels, in the order of every result."""
    rows: Rows
    """Sorted, normalised and never empty."""
    start: Floats
    """The probability of starting in each state."""
    rewards: Floats | None
    """In a chain that a policy induces, each state's expected reward or cost for one step."""
    unused_columns: tuple[str, ...] = ()
    """The headers of its table that played no part."""

    def __init__(
        self, matrix: Any, states: Iterable[Label] | None = None, *, start: Start = None
    ) -> None:
        if isinstance(matrix, MarkovChain):
            labels = matrix.states if states is None else named(states, len(matrix.states), "state")
            chances = matrix.start if start is None else start_of(labels, start)
            self._fill(labels, matrix.rows, chances, matrix.rewards)
            vars(self).update(unused_columns=matrix.unused_columns)
            return
        labels, rows = _read(matrix, states)
        self._fill(labels, checked_rows(labels, rows), start_of(labels, start), None)

    @classmethod
    def of_rows(
        cls, states: Labels, rows: Rows, start: Floats, rewards: Floats | None = None
    ) -> "MarkovChain":
        """A chain from parts that are already checked."""
        chain = cls.__new__(cls)
        chain._fill(states, rows, start, rewards)
        return chain

    def _fill(self, states: Labels, rows: Rows, start: Floats, rewards: Floats | None) -> None:
        rewards = None if rewards is None else read_only(rewards)
        vars(self).update(states=states, rows=rows, start=read_only(start), rewards=rewards)

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.states, self.rows, self.start, self.rewards
        return MarkovChain.of_rows, parts, {"unused_columns": self.unused_columns}

    def starting(self, start: Start) -> Floats:
        """A fresh array of start probabilities: those given, or else the chain's own."""
        return self.start.copy() if start is None else start_of(self.states, start)

    @property
    def transitions(self) -> "csr_array[np.float64, tuple[int, int]]":
        """A copy of the probabilities, as a SciPy matrix."""
        return self.rows.to_scipy(len(self.states)).copy()

    def to_frame(self) -> "pd.DataFrame":
        """A row per transition: state, next_state, probability."""
        import pandas as pd

        sources = owners_of(self.rows.starts)
        columns = {
            "state": self.states.take(sources),
            "next_state": self.states.take(self.rows.columns),
            "probability": self.rows.weights,
        }
        return pd.DataFrame(columns, copy=True)

    def __repr__(self) -> str:
        sizes = f"{len(self.states):,} states, {len(self.rows.columns):,} transitions"
        return f"MarkovChain({sizes}{unused_in_words(self.unused_columns)})"


def checked_rows(
    states: Labels, rows: Rows, wording: Wording | None = None, faults: Faults | None = None
) -> Rows:
    """Normalise and sort a chain's rows in place, or refuse them."""
    wording = wording or Wording(lambda row: f"state {states[row]!r}", _NO_EXIT)
    faults = Faults() if faults is None else faults
    known = len(faults)
    flags = check_rows(rows, states, wording, faults)
    if len(faults) > known and _columns_sum_to_one(rows):
        raise ModelError(
            "The columns sum to 1 and the rows do not: the matrix is column-stochastic. Here a "
            "row is where a step comes from and a column where it goes, so transpose the matrix "
            "(in a table, swap state and next_state)."
        )
    faults.refuse()
    return tidy_rows(rows, flags).merged


def _columns_sum_to_one(rows: Rows) -> bool:
    if not ((rows.columns < rows.height) & (rows.weights >= 0)).all():
        return False
    totals = np.bincount(rows.columns, rows.weights, rows.height)
    return bool((np.abs(totals - 1) <= 1e-4).all())


def _read(given: Any, names: Iterable[Label] | None) -> tuple[Labels, Rows]:
    if isinstance(given, MDP | POMDP):
        raise ModelError(
            "A decision process becomes a chain only under a policy: "
            f"use `chains.under({'model' if isinstance(given, MDP) else 'model.mdp'}, policy)`."
        )
    if isinstance(given, str | os.PathLike):
        raise ModelError("To read a chain from a file, use `chains.from_table` or `banach.load`.")
    if is_pandas(given, "DataFrame") and names is None:
        return _read_frame(given)
    if is_mapping(given):
        if names is not None:
            raise ModelError("A mapping names its own states: leave out `states`.")
        return _read_mapping(given)
    matrix = numbers(given, "transition probabilities")
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ModelError(
            f"A chain needs a square matrix with at least one state, not shape {matrix.shape}. "
            "For a table with a row per transition, use `chains.from_table`."
        )
    return named(names, matrix.shape[0], "state"), rows_from(matrix)


def _read_frame(frame: "pd.DataFrame") -> tuple[Labels, Rows]:
    states = named(frame.index, None, "state")
    order = [states.match(name) for name in frame.columns]
    if states == range(len(order)) and set(order) == {None} and "probability" not in frame:
        return _read(frame.to_numpy(), frame.columns)  # only the columns are labelled
    if None in order or not len(states) == len(set(order)) == len(order):
        raise ModelError(
            f"The rows are {states} but the columns are {Labels(frame.columns, 'state')}. A matrix "
            "needs the same states on both. For a row per transition, use `chains.from_table`."
        )
    return _read(frame.to_numpy()[:, np.argsort(np.array(order, np.intp))], states)


def _read_mapping(given: Any) -> tuple[Labels, Rows]:
    keys, rows = list(given.keys()), [row for _, row in given.items()]
    if not keys or not all(map(is_mapping, rows)):
        raise ModelError("A chain as a mapping is `{state: {next_state: probability}}`.")
    states, sources = encode(keys, "state")
    sources = np.repeat(sources, [len(row) for row in rows])
    items = [item for row in rows for item in row.items()]
    targets = np.array([-1 if (k := states.find(s)) is None else k for s, _ in items], np.int64)
    refuse_where(
        targets < 0,
        lambda k: (
            f"State {states[sources[k]]!r} leads to {items[k][0]!r}, which has no row of its "
            f"own.{states.nearest(items[k][0])} {_NO_EXIT}"
        ),
    )
    weights = floats([weight for _, weight in items], "transition probabilities")
    if weights.ndim != 1:
        raise ModelError("Each next state needs one probability.")
    return states, rows_from_entries(sources, targets, weights, len(states))
