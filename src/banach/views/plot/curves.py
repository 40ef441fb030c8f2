"""Learning curves, regret, and simulated episodes."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from banach.errors import ModelError
from banach.lazy import pd
from banach.learn.history import CONFIDENCE
from banach.learn.run import Run
from banach.views.plot import style
from banach.views.plot.style import TOKENS, styled
from banach.views.text import counted, rough, shortened

Runs: TypeAlias = Run | Iterable[Run] | Mapping[str, Run]

_MEASURES = {
    "value": "true value of the learned policy",
    "return": "mean return of recent episodes",
    "undiscounted_return": "mean undiscounted return",
    "loss": "shortfall of the learned policy",
    "value_error": "root mean square error of the values",
    "regret": "total regret",
}
_MOST_EPISODES = 100


@styled
def learning(runs: Runs, measure: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A curve for each learner, with a 95% band if it ran several times, and the true optimum.

    Args:
        runs: A run, several, or a dictionary from titles to them.
        measure: "value", the learned policy's exact value at the start, or a column of the
            history: "return", "undiscounted_return", "loss", "value_error" or "regret". The
            default is the first of "value", "value_error" and "return" that every run has.
    """
    titled = _titled(runs)
    histories = [_history(run) for _, run in titled]
    shared = [name for name in _MEASURES if all(name in history for history in histories)]
    measure = measure or next(x for x in ("value", "value_error", "return") if x in shared)
    if measure not in shared:
        cause = " It takes a model to score against." if measure in _MEASURES else ""
        raise ModelError(f"There is no measure {measure!r}.{cause} Choose from {shared}.")

    beside, ax = ax is None, style.axes_for(ax, (8.4, 4.2))
    entries: list[tuple[Artist, str]] = []
    for position, ((title, _), history) in enumerate(zip(titled, histories, strict=True)):
        look, finite = style.series(position), history.replace([np.inf, -np.inf], np.nan)
        entries.append((ax.plot(finite["step"], finite[measure], lw=1.8, **look)[0], title))
        if f"{measure}_lower" in history:
            band = finite[f"{measure}_lower"], finite[f"{measure}_upper"]
            ax.fill_between(finite["step"], *band, color=look["color"], alpha=0.18, lw=0)
    if measure in ("value", "return"):
        truths = {_truth(run) for _, run in titled if run.exact is not None}
        for name, truth in sorted(truths):
            entries.append((style.level(ax, truth), f"{name}, {rough(truth)}"))
    else:
        ax.set_ylim(bottom=None if measure == "undiscounted_return" else 0)
    counts = {run.runs for _, run in titled}
    means = f"Means of {counted(max(counts), 'run')}" if len(counts) == 1 else "Means"
    note = "One run." if counts == {1} else f"{means}, with {CONFIDENCE:.0%} confidence bands."
    if any(np.isinf(history[measure]).any() for history in histories):
        note += " Gaps are infinite."
    _finish(ax, _MEASURES[measure], "Regret" if measure == "regret" else "Learning", note)
    style.legend(ax, entries, beside=beside)
    return ax


def regret(runs: Runs, *, ax: Axes | None = None) -> Axes:
    """The sum of V*(s) - Q*(s, a) over the steps taken. It levels off once a learner acts well."""
    return learning(runs, "regret", ax=ax)


@styled
def trajectories(log: "pd.DataFrame", *, ax: Axes | None = None) -> Axes:
    """The running total of the reward in each of the first 100 episodes of `banach.simulate`."""
    columns = set(getattr(log, "columns", ()))
    payoff = "cost" if "cost" in columns else "reward"
    if not {"episode", payoff} <= columns:
        raise ModelError("This needs the table that `banach.simulate` returns.")
    ax, episodes = style.axes_for(ax), log["episode"].unique()
    shown = log[log["episode"].isin(episodes[:_MOST_EPISODES])].groupby("episode")[payoff]
    faint = max(0.25, len(shown) ** -0.5)
    for _, paid in shown:
        totals = np.append(0, paid.to_numpy(float).cumsum())
        ax.plot(totals, color=TOKENS["series-1"], alpha=faint, marker="o", ms=4, markevery=[-1])
    note = f"The first {len(shown)} of {len(episodes):,}." if len(shown) < len(episodes) else ""
    _finish(ax, f"{payoff} so far, undiscounted", counted(len(shown), "episode"), note)
    return ax


def _finish(ax: Axes, label: str, title: str, note: str) -> None:
    ax.set_xlim(left=0)
    ax.locator_params("x", nbins=6, integer=True)
    style.line_axes(ax, "step", label)
    style.headline(ax, title, note)


def _titled(runs: Runs) -> list[tuple[str, Run]]:
    listed: list[Any] = list(runs) if isinstance(runs, Iterable) else [runs]
    found = list(runs.values()) if isinstance(runs, Mapping) else listed
    if not found or not all(isinstance(run, Run) for run in found):
        raise ModelError("This needs the runs of learners, such as `banach.learn.q_learning`.")
    titles = [x.learner if isinstance(x, Run) else x for x in listed]
    return [(shortened(x, 50), run) for x, run in zip(titles, found, strict=True)]


def _truth(run: Any) -> tuple[str, float]:
    return "optimum" if run.followed is None else "true value", run.exact


def _history(run: Run) -> "pd.DataFrame":
    history, sign = run.history, run.task.sign
    if "loss" not in history:
        return history
    if "loss_lower" in history:  # no policy beats the optimum, so nor can a band
        history["loss_lower"] = history["loss_lower"].clip(lower=0)
    ends = ("_upper", "_lower") if sign > 0 else ("_lower", "_upper")
    sources = zip(("", "_lower", "_upper"), ("", *ends), strict=True)
    for end, source in sources:
        if f"loss{source}" in history:
            history[f"value{end}"] = _truth(run)[1] - sign * history[f"loss{source}"]
    return history
