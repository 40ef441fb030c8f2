"""A chain estimated from observed sequences of states."""

from collections.abc import Iterable, Mapping, Set
from typing import Any, Literal

import numpy as np

from banach.errors import ModelError
from banach.linalg.rows import Rows
from banach.models.build.boundary import Start, Terminal, start_of, terminal_mask
from banach.models.build.distributions import offsets
from banach.models.build.faults import Faults
from banach.models.build.matrices import check_size, is_pandas
from banach.models.build.near_duplicates import check_states
from banach.models.chain import MarkovChain, checked_rows
from banach.models.labels import Label, Labels, encode


def from_sequences(
    sequences: Iterable[Any],
    *,
    start: Start = None,
    terminal: Terminal = None,
    no_data: Literal["raise", "stay", "restart"] = "raise",
) -> MarkovChain:
    """The maximum-likelihood chain: each state's transitions in the shares observed.

    Args:
        sequences: One sequence of states, or several, each a list or an array: in a list, as a
            mapping's values, or as pandas groups. A tuple or a string in a sequence is a state.
        start: Default: the first states of the sequences, in the shares observed.
        terminal: States that absorb, or a predicate.
        no_data: What to do with any other state that is never seen to take a step. It can stay
            where it is, or restart from the start distribution.
    """
    if no_data not in ("raise", "stay", "restart"):
        raise ModelError(f"no_data must be 'raise', 'stay' or 'restart', not {no_data!r}.")
    runs = [run for run in _runs(sequences) if len(run)]
    if not runs:
        raise ModelError("There are no observations: the sequences are empty.")
    bounds = np.cumsum([0, *map(len, runs)])
    states, codes = _encoded(runs)
    check_states(states)
    size, faults = len(states), Faults()
    ended = terminal_mask(states, terminal, faults)
    steps = ~ended[codes]
    steps[bounds[1:] - 1] = False
    unseen = ~ended & (np.bincount(codes[steps], minlength=size) == 0)
    faults.add_where(
        unseen & (no_data == "raise"),
        lambda k: (
            f"State {states[k]!r} has no data: it is seen only at the end of a sequence. If it "
            "absorbs, list it in `terminal`; otherwise pass no_data='restart' or 'stay'."
        ),
    )
    faults.refuse()
    firsts = np.bincount(codes[bounds[:-1]], minlength=size) / len(runs)
    chances = firsts if start is None else start_of(states, start)

    taken = codes[:-1][steps[:-1]] * size + codes[1:][steps[:-1]]
    keys, counts = np.unique(taken, return_counts=True)
    staying = np.flatnonzero(ended | (unseen & (no_data == "stay")))
    restarting, origins = np.flatnonzero(unseen & (no_data == "restart")), np.flatnonzero(chances)
    check_size(len(keys) + len(restarting) * len(origins), "transitions")
    keys = np.r_[keys, staying * (size + 1), np.add.outer(restarting * size, origins).ravel()]
    weights = np.r_[counts, np.ones(len(staying)), np.tile(chances[origins], len(restarting))]
    order = np.argsort(keys, kind="stable")
    (sources, targets), weights = np.divmod(keys[order], size), weights[order]
    weights /= np.bincount(sources, weights)[sources]
    rows = Rows(offsets(np.bincount(sources)), targets.astype(np.uint32), weights)
    return MarkovChain.of_rows(states, checked_rows(states, rows), chances)


def _runs(given: Any) -> list[Any]:
    if not isinstance(given, Iterable) or isinstance(given, Set) or is_pandas(given, "DataFrame"):
        raise ModelError(
            f"Give a sequence of states, or a list of such sequences; not a {type(given).__name__}."
        )
    if type(given).__name__ == "SeriesGroupBy":
        return [run.to_numpy() for _, run in given]
    if type(given).__name__ == "DataFrameGroupBy":
        raise ModelError('Pick the one column of states, as in `frame.groupby("user")["state"]`.')
    if isinstance(given, Mapping):
        if not all(map(_is_run, given.values())):
            raise ModelError("A mapping of sequences needs a list of states for each key.")
        return list(given.values())
    if getattr(given, "ndim", 0) == 1 and np.asarray(given).dtype != object:
        return [np.asarray(given)]
    items = list(given)
    nested = bool(items) and _is_run(items[0])
    if nested and not all(isinstance(item, tuple) or _is_run(item) for item in items):
        raise ModelError("Give a sequence of states, or a list of such sequences; not a mixture.")
    return items if nested else [items]


def _is_run(item: Any) -> bool:
    return isinstance(item, list | np.ndarray | range) or is_pandas(item, "Series")


def _encoded(runs: list[Any]) -> tuple[Labels, np.ndarray]:
    if all(isinstance(run, np.ndarray) and run.dtype.kind == "i" and run.ndim == 1 for run in runs):
        values, codes = np.unique(np.concatenate(runs), return_inverse=True)
        return Labels(values.tolist(), "state"), codes
    seen = [x for run in runs for x in (run.tolist() if hasattr(run, "tolist") else run)]
    states, positions = encode(seen, "state")
    if gaps := [k for k, state in enumerate(states) if _missing(state)]:
        raise ModelError(
            f"Observation {int(np.argmax(positions == gaps[0])) + 1} is missing "
            f"({states[gaps[0]]}). Split the sequence at each gap."
        )
    return states, positions.astype(np.int64)


def _missing(state: Label) -> bool:
    return state is None or type(state).__name__ == "NAType" or bool(state != state)
