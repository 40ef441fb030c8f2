"""A POMDP policy's alpha vectors along a line of beliefs."""

from typing import NamedTuple

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.models.labels import Label
from banach.models.pomdp.alpha import AlphaPolicy
from banach.views.text import shortened
from banach.views.variables import Codes

_POINTS, _MOST_NUMBERS = 201, 20_000_000


class Envelope(NamedTuple):
    """From certainty of one state, at 0, to certainty of another, at 1."""

    x_name: str
    note: str
    chances: Floats
    values: Floats
    actions: Codes
    """The best vector's, at each of `chances`."""
    ends: Floats
    """For each vector that is best somewhere, its values at 0 and at 1."""
    end_actions: Codes


def envelope_of(
    policy: object, between: tuple[Label, Label] | None = None, steps_left: int | None = None
) -> Envelope:
    """By default, between the two likeliest states at the start."""
    if not isinstance(policy, AlphaPolicy):
        raise ModelError("Alpha vectors come from solving a POMDP: pass that solution.")
    model = policy.model
    if between is None:
        pair = sorted(np.argsort(-model.start, kind="stable")[:2].tolist())
    else:
        pair = [model.states.index(state) for state in between]
    if len(pair) != 2 or pair[0] == pair[1]:
        raise ModelError("A line of beliefs runs between two different states.")
    chances = np.linspace(0, 1, max(3, min(_POINTS, _MOST_NUMBERS // len(model.states))))
    beliefs = np.zeros((len(chances), len(model.states)))
    beliefs[:, pair] = np.column_stack([1 - chances, chances])
    winners, scores = policy.best(beliefs, steps_left)
    used, firsts = np.unique(winners), np.cumsum([0, *(len(x.values) for x in policy.bundles)])
    ends = np.zeros((len(used), 2))
    for row, vector in zip(ends, used.tolist(), strict=True):
        number = int(firsts.searchsorted(vector, side="right")) - 1
        bundle = policy.bundles[number]
        stored = dict(
            zip(bundle.states.tolist(), bundle.values[vector - firsts[number]], strict=True)
        )
        row[:] = [0 if policy.finished[k] else stored.get(k, bundle.floor) for k in pair]
    first, second = (shortened(model.states[k], 30) for k in pair)
    note = "Beliefs in these two states alone. " if len(model.states) > 2 else ""
    note += "The policy is made for the start. At beliefs it never reaches, another may do better."
    name, choices = f"chance of {second}, rather than {first}", policy.choices.astype(np.int64)
    values, ends = model.sign * scores, model.sign * ends
    return Envelope(name, note, chances, values, choices[winners], ends, choices[used])
