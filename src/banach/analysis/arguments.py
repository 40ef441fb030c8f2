"""Checks on what users pass to the analyses."""

from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Mask
from banach.models.build.boundary import Terminal, terminal_mask
from banach.models.build.faults import Faults
from banach.models.chain import MarkovChain
from banach.models.labels import Labels
from banach.models.numbers import as_between

MAX_RESULT = 500_000_000
"""The most numbers in one dense result."""


def as_chain(chain: Any) -> MarkovChain:
    """The chain, or one made from a matrix."""
    return chain if isinstance(chain, MarkovChain) else MarkovChain(chain)


def as_discount(discount: Any) -> float:
    """A number, or the objective that only discounts."""
    plain = getattr(discount, "weighting", None) == "discounted"
    return as_between(discount.discount if plain else discount, "discount", 0, 1)


def as_subset(states: Labels, chosen: Terminal, what: str) -> Mask:
    """The states named: by a label, several, a predicate or a mask."""
    faults = Faults()
    mask = terminal_mask(states, chosen, faults)
    if len(faults):
        raise ModelError(next(iter(faults)).replace("Terminal", what.capitalize(), 1))
    if not np.any(mask):
        raise ModelError(f"There is no {what} state. Name at least one.")
    return mask


def check_result_size(rows: int, columns: int, remedy: str) -> None:
    if rows * columns > MAX_RESULT:
        raise ModelError(
            f"The result would hold {rows:,} x {columns:,} numbers, and the limit is "
            f"{MAX_RESULT:,}. {remedy}"
        )
