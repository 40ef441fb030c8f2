"""A run's measurements over time, as tables."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from banach.formats.archive.container import Record
from banach.kernels.arrays import Floats
from banach.lazy import pd, scipy
from banach.models.numbers import as_count

Measures: TypeAlias = dict[str, Floats | Callable[[], Floats]]
"""For each name, a number per run. One that is dear may be a function, called only when read.

`episodes` counts the episodes that are over, and `RETURNS` are sums over those.
"""

RETURNS = ("return", "undiscounted_return")
CONFIDENCE = 0.95
ROWS = 50


class History:
    """Measures at steps that do not depend on how the run was cut into parts."""

    def __init__(self, every: int) -> None:
        self.every = every
        self.rows: dict[int, Measures] = {}

    def due(self) -> int:
        """The step of the next row. Rows spread out in a run that goes on far longer."""
        if not self.rows:
            return 0
        last = next(reversed(self.rows))
        return last + self.every * max(1, last // (10 * ROWS * self.every))


def column(rows: dict[int, Measures], name: str) -> Floats:
    """Rows x runs."""
    for row in rows.values():
        if callable(measure := row[name]):
            row[name] = measure()
    return np.array([row[name] for row in rows.values()], np.float64)


def columns(rows: dict[int, Measures], steps: list[int]) -> dict[str, Floats]:
    """Each measure at these recorded steps, as rows x runs, with returns as means."""
    kept, places = {step: rows[step] for step in steps}, np.searchsorted(list(rows), steps)
    episodes = column(rows, "episodes")
    return {
        name: _recent_mean(column(rows, name), episodes)[places]
        if name in RETURNS
        else column(kept, name)
        for name in next(iter(rows.values()))
    }


def _recent_mean(sums: Floats, episodes: Floats) -> Floats:
    """Over the episodes that ended since the row before. If none did, that row's mean."""
    ended = np.diff(episodes, axis=0, prepend=0)
    means = np.full_like(sums, np.nan)
    np.divide(np.diff(sums, axis=0, prepend=0), ended, out=means, where=ended > 0)
    latest = np.maximum.accumulate(np.where(ended > 0, np.arange(len(sums))[:, None], 0))
    return np.take_along_axis(means, latest, axis=0)


def with_bands(measures: dict[str, Floats]) -> dict[str, Any]:
    """The mean over the runs and, for several, Student's confidence interval for that mean."""
    if measures["episodes"].shape[1] == 1:
        alone: dict[str, Any] = {name: values[:, 0] for name, values in measures.items()}
        return alone | {"episodes": alone["episodes"].astype(np.int64)}
    result = {}
    for name, values in measures.items():
        known = ~np.isnan(values)
        count = known.sum(axis=1)
        with np.errstate(all="ignore"):
            mean = result[name] = values.sum(axis=1, where=known) / count
            variance = np.square(values - mean[:, None]).sum(axis=1, where=known) / (count - 1)
            reach = scipy.special.stdtrit(count - 1.0, (1 + CONFIDENCE) / 2) * np.sqrt(
                variance / count
            )
        if name != "episodes":
            result |= {f"{name}_lower": mean - reach, f"{name}_upper": mean + reach}
    return result


def mean_frame(rows: dict[int, Measures], most: int | None = None) -> "pd.DataFrame":
    """`most` keeps only so many rows, evenly spaced and ending with the last."""
    steps = list(rows)
    if most is not None:
        places = np.linspace(len(steps) - 1, 0, most, endpoint=False).round().astype(int)
        steps = [steps[place] for place in np.unique(places)]
    return pd.DataFrame({"step": steps} | with_bands(columns(rows, steps)))


def long_frame(rows: dict[int, Measures]) -> "pd.DataFrame":
    measures = columns(rows, list(rows))
    runs = measures["episodes"].shape[1]
    keys = {"run": np.repeat(np.arange(runs), len(rows)), "step": np.tile(list(rows), runs)}
    frame = pd.DataFrame(keys | {name: values.T.ravel() for name, values in measures.items()})
    return frame.astype({"episodes": np.int64})


def pack_history(history: History) -> Record:
    names = next(iter(history.rows.values()), {})
    measures = {name: column(history.rows, name) for name in names}
    return {"every": history.every, "steps": list(history.rows), "measures": measures}


def unpack_history(record: Record, runs: int, steps: int) -> History:
    history = History(as_count(record["every"], "record_every", 1))
    for k, step in enumerate(record["steps"]):
        history.rows[step] = {name: x[k].reshape(runs) for name, x in record["measures"].items()}
    if history.due() < steps:
        raise ValueError("its history stops short")
    return history
