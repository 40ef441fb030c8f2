"""The main facts about a chain, gathered for one report."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from banach.analysis.arguments import as_chain
from banach.analysis.chains.classes import period, recurrent_classes
from banach.analysis.chains.hitting import absorption_times
from banach.analysis.chains.limits import class_names, long_run
from banach.analysis.chains.mixing import mixing_time
from banach.analysis.chains.spectrum import spectral_gap
from banach.analysis.chains.structure import structure_of
from banach.analysis.labelled import Labelled
from banach.errors import NotConverged
from banach.kernels.arrays import Floats
from banach.lazy import pd
from banach.models.chain import MarkovChain
from banach.models.labels import Label
from banach.models.numbers import read_only

QUICK_TO_MIX = 1000
"""The most states for which a summary includes the gap and the mixing time unasked."""


@dataclass(frozen=True, eq=False)
class RecurrentClass:
    """States that can all reach each other, and no others."""

    states: list[Label]
    period: int
    probability: float
    """The chance of ending up in it, from the chain's start."""


@dataclass(frozen=True, eq=False)
class Summary:
    """What `summarize` found. The gap and the mixing time are None where they were left out."""

    chain: MarkovChain
    classes: list[RecurrentClass]
    transient_states: int
    """How many there are."""
    period: int
    long_run: Labelled
    spectral_gap: float | None
    mixing_time: float | None

    @property
    def ergodic(self) -> bool:
        """Whether the chain is irreducible and has period 1."""
        return len(self.classes) == self.period == 1 and not self.transient_states

    @property
    def long_run_reward(self) -> float | None:
        """The average reward or cost per step, if the chain has any."""
        rewards = self.chain.rewards
        return None if rewards is None else float((self.long_run * rewards).sum())

    def to_frame(self) -> "pd.DataFrame":
        """A row per state: state, recurrent, class, stationary, long_run; and with transient
        states, absorption_time. A class is named by its first state."""
        chain, structure = self.chain, structure_of(self.chain)
        names = np.full(len(chain.states), None, object)
        names[structure.recurrent] = class_names(chain).take(structure.recurrent_numbers)
        columns: dict[str, Any] = {
            "state": chain.states.take(np.arange(len(names))),
            "recurrent": structure.recurrent,
            "class": names,
            "stationary": structure.shares,
            "long_run": np.asarray(self.long_run),
        }
        if self.transient_states:
            with suppress(NotConverged):  # astronomical times need not hold back the rest
                columns["absorption_time"] = np.asarray(absorption_times(chain))
        return pd.DataFrame({k: pd.Series(x, dtype=x.dtype, copy=True) for k, x in columns.items()})


def summarize(chain: Any, *, mixing: bool | None = None) -> Summary:
    """Classes, period and long run. `mixing` adds the spectral gap and the worst mixing time.

    By default they are included for up to 1,000 states, where they can be computed.
    """
    chain = as_chain(chain)
    structure, shares = structure_of(chain), read_only(long_run(chain))
    weights: Floats = np.bincount(structure.classes, shares)[structure.closed].astype(np.float64)
    periods, chances = structure.periods[structure.closed], weights / weights.sum()
    classes = map(RecurrentClass, recurrent_classes(chain), periods.tolist(), chances.tolist())
    gap = time = None
    if mixing or (mixing is None and len(chain.states) <= QUICK_TO_MIX):
        with nullcontext() if mixing else suppress(NotConverged):
            gap = spectral_gap(chain)
            time = mixing_time(chain)
    transient = int(np.count_nonzero(~structure.recurrent))
    return Summary(chain, list(classes), transient, period(chain), shares, gap, time)
