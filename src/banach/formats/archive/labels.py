"""Labels as JSON, with their types kept."""

import datetime
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import MAX_ENTRIES
from banach.models.labels import Label, Labels, named

_SPELT: dict[str, tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, float.__repr__, float),
    "fraction": (Fraction, Fraction.as_integer_ratio, lambda ratio: Fraction(*map(int, ratio))),
    "decimal": (Decimal, str, Decimal),
    "complex": (complex, repr, complex),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}
_PLAIN = {int, str, bool, type(None)}


def labels_to_json(labels: Labels, others_as_text: bool) -> dict[str, Any]:
    if isinstance(run := labels[:], range):
        return {"kind": labels.kind, "range": [run.start, run.stop, run.step]}

    def spelt(label: Label) -> Any:
        if type(label) in _PLAIN:
            return label
        if isinstance(label, tuple):
            return label if _PLAIN.issuperset(map(type, label)) else list(map(spelt, label))
        if isinstance(label, np.number | np.bool_):
            label = label.item()
        if isinstance(label, int | str) or (isinstance(label, float) and math.isfinite(label)):
            return label
        if isinstance(label, frozenset):
            return {"set": sorted(map(spelt, label), key=repr)}
        for tag, (kind, write, _) in _SPELT.items():
            if isinstance(label, kind):
                return {tag: write(label)}
        raise ModelError(
            f"The {labels.kind}s include {label!r}, and opening a saved {type(label).__name__} "
            "would mean running code. Use numbers, text or tuples, or save their spellings "
            "(labels_as_text=True or --labels-as-text)."
        )

    try:
        names = list(map(spelt, labels))
    except ModelError:
        if not others_as_text:
            raise
        names = list(named(map(str, labels), None, labels.kind))
    return {"kind": labels.kind, "names": names}


def labels_from_json(saved: dict[str, Any]) -> Labels:
    if "range" in saved:
        if len(run := range(*saved["range"])) > MAX_ENTRIES:
            raise ValueError("it has too many labels")
        return Labels(run, saved["kind"])
    return named(map(_label, saved["names"]), None, saved["kind"])


def _label(saved: Any) -> Label:
    if type(saved) is list:
        return tuple(saved if _PLAIN.issuperset(map(type, saved)) else map(_label, saved))
    if type(saved) is not dict:
        return saved
    [(tag, value)] = saved.items()
    return frozenset(map(_label, value)) if tag == "set" else _SPELT[tag][2](value)
