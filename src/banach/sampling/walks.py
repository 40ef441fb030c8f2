"""Random walks along sparse rows."""

import numpy as np

from banach.kernels.arrays import Floats, Integers
from banach.kernels.runtime.threads import even_cuts, in_parallel
from banach.kernels.sampling.draws import Words, draw_first, mend, walk
from banach.models.build.matrices import rows_from
from banach.sampling.alias import AliasTable, alias_table

_STEPS_PER_CALL = 1 << 21  # keeps Ctrl-C prompt
_MANY_RUNS, _RUNS_PER_CALL = 4, 1 << 10
_STRETCHES, _SHORTEST_STRETCH = 32, 200


def walks(table: AliasTable, start: Floats, steps: int, keys: Words) -> Integers:
    """A row for each key: the position of the first state, and of the state after each step."""
    paths = np.empty((len(keys), steps + 1), np.int64)
    draw_first(*alias_table(rows_from(start)), keys, paths)
    if len(keys) < _MANY_RUNS:
        for key, path in zip(keys, paths, strict=True):
            _walk_alone(table, key, path)
        return paths
    runs = min(len(keys), max(_RUNS_PER_CALL, _STEPS_PER_CALL // (steps + 1)))
    for begin in range(0, len(keys), runs):
        lanes = np.arange(begin, min(begin + runs, len(keys)))
        for first in range(1, steps + 1, _STEPS_PER_CALL // runs):
            length = min(_STEPS_PER_CALL // runs, steps + 1 - first)
            firsts, places = np.full(len(lanes), first), lanes * (steps + 1) + first - 1
            _walk_abreast(table, length, keys[lanes], firsts, places, paths.ravel())
    return paths


def _walk_abreast(
    table: AliasTable,
    length: int,
    keys: Words,
    steps: Integers,
    places: Integers,
    paths: Integers,
) -> None:
    cuts = even_cuts(len(keys), 4 * len(keys) * length)
    in_parallel(walk, cuts, length, *table, keys, steps, places, paths)


def _walk_alone(table: AliasTable, key: int, path: Integers) -> None:
    """One run, in stretches that go abreast from guessed states and are then mended.

    Walks that use the same random numbers tend to meet, and then stay together. The result is
    always that of taking the steps in turn.
    """
    begin, guessing = 1, True
    while begin < len(path):
        end = min(begin + _STEPS_PER_CALL, len(path))
        stride = ((end - begin) // _STRETCHES - 1) | 1  # odd, to spread the lanes over the cache
        if guessing and stride >= _SHORTEST_STRETCH:
            end = begin + _STRETCHES * stride
            firsts = np.arange(begin, end, stride)
            path[firsts] = path[begin - 1]
            keys = np.full(_STRETCHES, key, np.uint64)
            _walk_abreast(table, stride - 1, keys, firsts + 1, firsts, path)
            guessing = mend(begin, end, stride, *table, key, path) < 0.6 * (end - begin)
        else:
            mend(begin, end, 0, *table, key, path)
        begin = end
