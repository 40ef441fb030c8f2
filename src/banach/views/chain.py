"""A chain's summary in words, as a table and as JSON fields."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from banach.lazy import pd
from banach.views import text
from banach.views.text import counted, number, printable

if TYPE_CHECKING:
    from banach.analysis.chains.summary import Summary

_DIGITS = 6
_MOST_CLASSES, _MOST_MEMBERS = 5, 6


def in_words(summary: "Summary", entropy_rate: float, origin: str | None, payoff: str) -> str:
    """`origin` says which policy made the chain, and `payoff` is "reward" or "cost"."""
    chain = summary.chain
    sizes = counted(len(chain.states), "state"), counted(len(chain.rows.columns), "transition")
    entries = [("Chain", ", ".join(sizes) + (f", under {origin}" if origin else ""))]
    entries.append(("Structure", _structure(summary)))
    entries += [("Class", words) for words in _classes(summary)]
    if summary.spectral_gap is not None:
        entries.append(("Mixing", _mixing(summary, summary.spectral_gap)))
    entries.append(("Entropy", f"{number(entropy_rate, _DIGITS)} bits a step in the long run"))
    if (average := summary.long_run_reward) is not None:
        entries.append((payoff.capitalize(), f"{number(average, _DIGITS)} a step in the long run"))
    return text.labelled_lines(entries)


def _structure(summary: "Summary") -> str:
    if summary.ergodic:
        return "Ergodic: every state reaches every other, and the period is 1"
    count = len(summary.classes)
    return (
        f"{count:,} recurrent class{'es' if count > 1 else ''}, "
        f"{counted(summary.transient_states, 'transient state')}, period {summary.period}"
    )


def _classes(summary: "Summary") -> Iterator[str]:
    if len(summary.classes) == 1 and not summary.transient_states:
        return
    for each in sorted(summary.classes, key=lambda each: -each.probability)[:_MOST_CLASSES]:
        names = [printable(state) for state in each.states[:_MOST_MEMBERS]]
        if len(each.states) > _MOST_MEMBERS:
            names.append(f"... {len(each.states):,} in all")
        kind = "absorbing" if len(each.states) == 1 else f"period {each.period}"
        chance = number(each.probability, _DIGITS)
        yield f"{{{', '.join(names)}}}: {kind}, reached from the start with probability {chance}"
    if len(summary.classes) > _MOST_CLASSES:
        yield f"And {len(summary.classes) - _MOST_CLASSES:,} more, which --json lists."


def _mixing(summary: "Summary", gap: float) -> str:
    time = summary.mixing_time
    if time == math.inf:
        cause = "it is periodic" if summary.period > 1 else "it has several recurrent classes"
        return f"Never forgets its start: {cause}"
    if time is None:
        return f"Spectral gap {number(gap, 4)}"
    steps = counted(int(time), "step") if time < 1e12 else f"{number(time, 4)} steps"
    return f"Spectral gap {number(gap, 4)}; within 0.25 of its limit after {steps}, from any start"


def state_table(summary: "Summary", frame: "pd.DataFrame") -> str:
    """Some rows of the summary's frame, without the columns that would say nothing new."""
    hidden = {"recurrent"}
    if len(summary.classes) == 1:
        hidden |= {"long_run"} if summary.transient_states else {"long_run", "class"}
    columns: dict[str, list[Any]] = {}
    for name, column in frame.items():
        if name not in hidden:
            cells = [number(x, _DIGITS) for x in column] if column.dtype.kind == "f" else column
            columns[str(name).replace("_", " ")] = ["" if x is None else x for x in cells]
    if "class" in columns:
        kinds = zip(frame["class"], frame["recurrent"], strict=True)
        columns["class"] = [name if recurs else "(transient)" for name, recurs in kinds]
    numeric = [str(name).replace("_", " ") for name in frame.select_dtypes("float")]
    return text.table(list(columns), zip(*columns.values(), strict=True), numeric)


def json_fields(summary: "Summary", entropy_rate: float) -> dict[str, Any]:
    """Everything but the table."""
    time = summary.mixing_time
    return {
        "ergodic": summary.ergodic,
        "period": summary.period,
        "recurrent_classes": [vars(each) for each in summary.classes],
        "transient_states": summary.transient_states,
        "spectral_gap": summary.spectral_gap,
        "mixing_time": float(time) if time is not None and time > 2**53 else time,
        "entropy_rate": entropy_rate,
        "long_run_reward": summary.long_run_reward,
    }
