"""Colours for actions and amounts. They are defined once, in assets/base.css."""

import re
from functools import cache
from importlib.resources import files
from numbers import Real
from typing import NamedTuple

import numpy as np

from banach.kernels.arrays import Floats
from banach.models.labels import Labels
from banach.views.text import shortened
from banach.views.variables import Codes

SERIES = tuple(f"series-{k}" for k in range(1, 8))
RAMP = tuple(f"ramp-{k}" for k in range(1, 6))
DARK_FROM = 0.6
"""From this far along the ramp, marks on it must be light."""
_PALEST = 0.15  # of the actions on the ramp

Colour = str | float
"""A token's name, or a place from 0 to 1 along the ramp."""


@cache
def asset(name: str) -> str:
    return (files("banach.views") / "assets" / name).read_text(encoding="utf-8")


@cache
def tokens(dark: bool = False) -> dict[str, str]:
    """The light theme's tokens, or those that the dark theme changes."""
    block = re.findall(r":root \{(.*?)\}", asset("base.css"), re.DOTALL)[dark]
    return dict(re.findall(r"--([\w-]+): ([^;]+);", block))


class ActionKey(NamedTuple):
    """Few actions get a colour each. Many that are numbers go along the ramp."""

    colours: dict[int, Colour]
    """By position in `model.actions`."""
    entries: list[tuple[str, Colour]]
    """The legend; or on the ramp, its two ends."""
    ramp: bool = False


def action_key(actions: Labels, shown: Codes) -> ActionKey:
    """For the actions at the positions `shown`. Negative positions are ignored."""
    used, counts = np.unique(shown[shown >= 0], return_counts=True)
    labels = actions.take(used).tolist()
    steady = len(actions) <= len(SERIES)  # then an action has one colour in every picture
    colours: dict[int, Colour]
    if len(used) > 4 and not steady and all(isinstance(label, Real) for label in labels):
        amounts = np.array(labels, float)
        places = _PALEST + (1 - _PALEST) * Scale.of(amounts).place(amounts)
        colours = dict(zip(used.tolist(), np.nan_to_num(places).tolist(), strict=True))
        ends = (shortened(min(labels)), _PALEST), (shortened(max(labels)), 1.0)
        return ActionKey(colours, list(ends), True)
    common = np.sort(used[np.argsort(-counts, kind="stable")[: len(SERIES)]]).tolist()
    colours = dict.fromkeys(used.tolist(), "series-other")
    colours |= {action: SERIES[action if steady else k] for k, action in enumerate(common)}
    entries = [(shortened(actions[action], 30), colours[action]) for action in common]
    if len(used) > len(common):
        entries.append((f"{len(used) - len(common):,} more", "series-other"))
    return ActionKey(colours, entries)


class Scale(NamedTuple):
    low: float
    high: float

    @classmethod
    def of(cls, numbers: Floats) -> "Scale":
        """The range of those that are finite."""
        finite = numbers[np.isfinite(numbers)]
        return cls(float(finite.min()), float(finite.max())) if len(finite) else cls(0.0, 0.0)

    @property
    def flat(self) -> bool:
        """Whether the ends differ by no more than the default accuracy, so colour would mislead."""
        return self.high / 2 - self.low / 2 <= 1e-6 * max(abs(self.low), abs(self.high))

    def place(self, numbers: Floats, *, shares: bool = False) -> Floats:
        """From 0 to 1, and NaN where a number is not finite.

        Shares are spread by their square roots, or all but a few would look like nothing.
        """
        if shares:
            return np.sqrt(numbers / (self.high or 1))
        half = self.high / 2 - self.low / 2
        places = np.full(numbers.shape, 0.25) if self.flat else (numbers / 2 - self.low / 2) / half
        return np.where(np.isfinite(numbers), places, np.nan)
