"""What several analyses need to know about a chain, worked out once."""

from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from banach.kernels.arrays import Floats, Indices, Mask
from banach.kernels.linalg.graph import mark_exits
from banach.linalg.balance import recurrent_shares
from banach.linalg.graph import Graph
from banach.linalg.rows import Rows
from banach.models.chain import MarkovChain
from banach.sampling.alias import AliasTable, alias_table


class Structure:
    """Nothing may write to these arrays."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows
        self.graph = Graph(rows.starts, rows.columns)

    @cached_property
    def classes(self) -> Indices:
        """Each state's communicating class. They are numbered in order of their first states."""
        count, labels, _ = self.graph.components()
        if count == 1:
            return labels
        firsts = np.full(count, len(labels))
        np.minimum.at(firsts, labels, np.arange(len(labels)))
        numbers = np.empty(count, np.uint32)
        numbers[np.argsort(firsts)] = np.arange(count)
        return numbers[labels]

    @cached_property
    def closed(self) -> Mask:
        """Whether each class is recurrent."""
        exits = np.zeros(int(self.classes.max()) + 1, np.uint32)
        if len(exits) > 1:
            mark_exits(self.graph, self.classes, exits)
        closed: Mask = exits == 0
        return closed

    @cached_property
    def recurrent(self) -> Mask:
        """Whether each state is."""
        return self.closed[self.classes]

    @cached_property
    def recurrent_numbers(self) -> Indices:
        """For each recurrent state, the position of its class among the recurrent ones."""
        return np.cumsum(self.closed, dtype=np.uint32)[self.classes[self.recurrent]] - np.uint32(1)

    @cached_property
    def periods(self) -> Indices:
        """Each class's period, or 0 for a state that cannot return."""
        return self.graph.periods(self.classes, len(self.closed))[0]

    @property
    def mixes(self) -> bool:
        """Whether every start leads to the same limit: one recurrent class, of period 1."""
        return bool(self.closed.sum() == 1 and self.periods[self.closed][0] == 1)

    @cached_property
    def shares(self) -> Floats:
        """Each state's stationary probability within its class; 0 if it is transient."""
        return recurrent_shares(self.rows, self.recurrent, self.recurrent_numbers)

    @cached_property
    def alias_table(self) -> AliasTable:
        return alias_table(self.rows)


_known: WeakKeyDictionary[MarkovChain, Structure] = WeakKeyDictionary()


def structure_of(chain: MarkovChain) -> Structure:
    return _known.setdefault(chain, Structure(chain.rows))
