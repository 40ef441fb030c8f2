"""The state variables that labels are made of, such as the two in (3, "free") or "r1c2"."""

import dataclasses
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.models.computed.variables import Grid
from banach.models.labels import Label, Labels, encode, suggestion

Codes: TypeAlias = NDArray[np.int64]
Choice: TypeAlias = int | str | Callable[[Label], Label]
"""A variable's position or name, or a function of the state."""

ABSENT = -1
_SAMPLE, _MOST_PARTS = 1000, 16
_NUMBER = re.compile(r"((?:(?<!\w)-)?\d+(?:\.\d+)?)")
_SEPARATOR = re.compile(r"[,;|]")


class Variable(NamedTuple):
    name: str
    levels: Sequence[Label]
    """Its values: ascending if they are numbers, and otherwise as first seen."""
    codes: Codes
    """Each state's position in `levels`, or `ABSENT`."""

    @property
    def numeric(self) -> bool:
        return isinstance(self.levels, range) or _all_numbers(self.levels)

    def flipped(self) -> "Variable":
        """With its levels in the opposite order."""
        codes = np.where(self.codes == ABSENT, ABSENT, len(self.levels) - 1 - self.codes)
        return Variable(self.name, self.levels[::-1], codes)


def variables_of(states: Labels) -> list[Variable]:
    """The parts of the commonest form of label. A label of another form has none of them."""
    if isinstance(states, Grid):
        codes = np.indices(states.shape).reshape(len(states.shape), -1)
        return [
            Variable(*named, part)
            for named, part in zip(states.variables.items(), codes, strict=True)
        ]
    labels = list(states)
    sample = labels[:: max(1, len(labels) // _SAMPLE) | 1]
    form, count = Counter(map(_form, sample)).most_common(1)[0]
    if form is None or 2 * count <= len(sample) or count == 1:
        return [Variable("state", states, np.arange(len(labels)))]
    alike = not isinstance(form, str) and set(map(type, labels)) == {int}
    member = np.array([alike or _form(label) == form for label in labels])
    labels = [label for label, kept in zip(labels, member, strict=True) if kept]
    columns = list(_text_columns(labels) if isinstance(form, str) else _columns(labels, ""))
    return [
        variable(name or ("state" if len(columns) == 1 else f"state[{k}]"), column, member)
        for k, (name, column) in enumerate(columns)
    ]


def variable(name: str, column: Sequence[Label], member: NDArray[np.bool_]) -> Variable:
    """From its value in each of the states that have one."""
    found, positions = encode(column, "variable")
    levels, ranks = found[:], np.arange(len(found))
    if not isinstance(levels, range) and _all_numbers(levels):
        order = sorted(ranks.tolist(), key=levels.__getitem__)
        levels, ranks = [levels[k] for k in order], np.argsort(order)
        if all(type(level) is int and abs(level) < 2**31 for level in levels):
            offsets = np.array(levels) - levels[0]
            step = int(np.gcd.reduce(offsets)) or 1
            if offsets[-1] // step < 4 * len(levels):  # a few gaps are shown as gaps
                levels, ranks = range(levels[0], levels[-1] + 1, step), offsets[ranks] // step
    codes = np.full(len(member), ABSENT)
    codes[member] = ranks[positions]
    return Variable(name, levels, codes)


def chosen(choice: Choice, known: list[Variable], states: Labels, ended: Any) -> Variable:
    """A function is not called on the states that have `ended`."""
    if callable(choice):
        name = getattr(choice, "__name__", "").replace("<lambda>", "")
        column = [choice(state) for state, over in zip(states, ended, strict=True) if not over]
        return variable(name, column, ~ended)
    names = [each.name for each in known]
    if choice in names:
        return known[names.index(str(choice))]
    if choice in range(len(known)) or choice in [str(k) for k in range(len(known))]:
        return known[int(choice)]
    listed = ", ".join(f"{k} ({name})" for k, name in enumerate(names))
    raise ModelError(
        f"There is no state variable {choice!r}.{suggestion(choice, names)} "
        f"States such as {states[0]!r} have {listed}."
    )


def without(variables: list[Variable], others: Sequence[Variable]) -> list[Variable]:
    return [each for each in variables if not any(each is other for other in others)]


def _all_numbers(levels: Sequence[Label]) -> bool:
    return all(issubclass(kind, Real) for kind in set(map(type, levels)))


def _form(label: Label) -> object:
    """Equal for labels that split alike, and None for those that do not split."""
    if isinstance(label, tuple):
        return len(label) if 0 < len(label) <= _MOST_PARTS else None
    if isinstance(label, str):
        form = "," * len(_SEPARATOR.findall(label)) or _NUMBER.sub("\0", label)
        return form if 0 < form.count(",") + form.count("\0") <= _MOST_PARTS else None
    if isinstance(label, Real):
        return Real
    return type(label) if dataclasses.is_dataclass(label) else None


def _columns(labels: Sequence[Label], name: str) -> Iterator[tuple[str, Sequence[Label]]]:
    first = labels[0]
    form = _form(first)
    if not isinstance(form, int | type) or form is Real or any(_form(x) != form for x in labels):
        yield name, labels
        return
    if isinstance(first, tuple):
        names = getattr(first, "_fields", None) or [
            f"{name}[{k}]" if name else "" for k in range(len(first))
        ]
        parts = [[label[k] for label in labels] for k in range(len(first))]
    else:
        names = [field.name for field in dataclasses.fields(first)]
        parts = [[getattr(label, field) for label in labels] for field in names]
    for k, (inner, part) in enumerate(zip(names, parts, strict=True)):
        yield from _columns(part, inner or (f"state[{k}]" if len(parts) > 1 else ""))


def _text_columns(labels: list[str]) -> Iterator[tuple[str, Sequence[Label]]]:
    if not _SEPARATOR.search(labels[0]):
        pieces = list(zip(*map(_NUMBER.split, labels), strict=True))
        for before, column in zip(pieces[::2], pieces[1::2], strict=False):
            yield before[0].strip(" _-=:()[]/"), _read(column)
        return
    for column in zip(*map(_SEPARATOR.split, labels), strict=True):
        name, equals, _ = column[0].rpartition("=")
        named = bool(equals) and all(text.startswith(name + equals) for text in column)
        values = [text[len(name) + 1 :] for text in column] if named else column
        yield name.strip(" ([{") if named else "", _read(values)


def _read(column: Sequence[str]) -> list[Label]:
    meanings: dict[str, Label] = {text: text.strip(" ()[]{}'\"") for text in set(column)}
    if all(map(_NUMBER.fullmatch, meanings.values())):
        with suppress(ValueError):  # thousands of digits
            meanings = {text: float(x) if "." in x else int(x) for text, x in meanings.items()}
    return [meanings[text] for text in column]
