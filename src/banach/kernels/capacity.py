"""The capacity of the channel from a state's action sequences to the state they lead to."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats, Indices
from banach.kernels.casts import at, signed
from banach.kernels.runtime.jit import helper, kernel

TOO_LARGE, STUCK = -1, -2
MOST_ITERATIONS = 1_000_000

_WORK_PER_CALL = 100_000_000
_FLOOR = -60.0
"""No input's log weight falls further below the best one's, so that any can recover quickly."""
_RESTS = 32
"""Inputs at the floor take part in only one iteration of this many."""
_ITERATIONS, _LOWER, _UPPER, _INFORMATION, _SINCE_RESTART = range(5)  # places in `progress`
_FIRST, _SECOND = at(0xBF58476D1CE4E5B9), at(0x94D049BB133111EB)


class Process(NamedTuple):
    first_pair: Indices
    pair_actions: Indices
    starts: Indices
    columns: Indices
    weights: Floats


class Channel(NamedTuple):
    """Sparse rows: a distribution over states for each distinct sequence of actions.

    Those after each step follow those before it.
    """

    starts: Indices
    columns: Indices
    weights: Floats
    bits: NDArray[np.uint64]
    """The same memory as `weights`."""
    hashes: NDArray[np.uint64]
    """A hash table of the rows of the latest step."""
    places: Indices
    """Where each state stands in the row being built. `NONE` between uses, as is `offered`."""
    offered: Indices
    actions: Indices


class BlahutArimoto(NamedTuple):
    """The state of one iteration, which may span several calls; and the channels solved so far."""

    inputs: Floats
    """For each input: its log weight, its last step, its negative entropy, its probability."""
    outputs: Floats
    progress: Floats
    """Iterations, the bounds, the last information, and the iterations since a restart."""
    known_hashes: NDArray[np.uint64]
    known_values: Floats


@helper
def _hash(seed: int, word: int) -> int:
    mixed = (seed * _SECOND ^ word ^ (word >> at(32))) * _FIRST
    mixed = (mixed ^ (mixed >> at(29))) * _SECOND
    return mixed ^ (mixed >> at(32))


@helper
def _offer_actions(row: int, process: Process, channel: Channel) -> int:
    """List the actions allowed in any state that a row may be in. Returns how many."""
    count = 0
    for k in range(channel.starts[row], channel.starts[row + 1]):
        state = channel.columns[k]
        for pair in range(process.first_pair[state], process.first_pair[state + 1]):
            action = process.pair_actions[pair]
            if channel.offered[action] == NONE:
                channel.offered[action], channel.actions[count] = 0, action
                count += 1
    for i in range(count):
        channel.offered[channel.actions[i]] = NONE
    return count


@helper
def _advance(row: int, action: int, top: int, process: Process, channel: Channel) -> int:
    """Write from `top` on where an action takes a row. Returns the end, or `TOO_LARGE`."""
    end = top
    for k in range(channel.starts[row], channel.starts[row + 1]):
        state, chance = channel.columns[k], channel.weights[k]
        first = last = 0
        for pair in range(process.first_pair[state], process.first_pair[state + 1]):
            if process.pair_actions[pair] == action:
                first, last = signed(process.starts[pair]), signed(process.starts[pair + 1])
                break
        stays = first == last
        if end + last - first >= len(channel.columns):
            return TOO_LARGE
        for entry in range(first, last + stays):
            target = state if stays else process.columns[entry]
            if channel.places[target] == NONE:
                channel.places[target], channel.columns[end], channel.weights[end] = end, target, 0
                end += 1
            moved = chance if stays else chance * process.weights[entry]
            channel.weights[channel.places[target]] += moved
    for k in range(top, end):
        channel.places[channel.columns[k]] = NONE
    return end


@kernel
def enumerate_sequences(
    state: int, steps: int, process: Process, channel: Channel
) -> tuple[int, int]:
    """Where the rows after the last step begin and end. Sequences with equal results merge."""
    channel.starts[0], channel.starts[1], channel.columns[0], channel.weights[0] = 0, 1, state, 1
    begin, end = 0, 1
    for _ in range(steps):
        choices = 0
        for row in range(begin, end):
            choices += max(_offer_actions(row, process, channel), 1)
        slots = 4
        while slots < 2 * choices:
            slots *= 2
        if slots > len(channel.hashes) or end + choices >= len(channel.starts):
            return TOO_LARGE, TOO_LARGE
        for slot in range(slots):
            channel.hashes[slot] = 0
        rows = end
        for row in range(begin, end):
            channel.actions[0] = NONE  # a row that has surely ended stays as it is
            for i in range(max(_offer_actions(row, process, channel), 1)):
                top = signed(channel.starts[rows])
                stop = _advance(row, channel.actions[i], top, process, channel)
                if stop == TOO_LARGE:
                    return TOO_LARGE, TOO_LARGE
                key = at(0)
                for k in range(top, stop):
                    key += _hash(_hash(at(1), at(channel.columns[k])), channel.bits[k])
                slot, key = signed(key >> at(32)) & (slots - 1), key | at(1)
                while channel.hashes[slot] != 0 and channel.hashes[slot] != key:
                    slot = (slot + 1) & (slots - 1)
                if channel.hashes[slot] == 0:
                    rows += 1
                    channel.hashes[slot], channel.starts[rows] = key, stop
        begin, end = end, rows
    return begin, end


@helper
def _renumber(begin: int, end: int, channel: Channel, search: BlahutArimoto) -> tuple[int, int]:
    """Number the outputs from 0. Returns how many, and a hash that is blind to their names."""
    count, key = 0, at(1)
    for row in range(begin, end):
        for k in range(channel.starts[row], channel.starts[row + 1]):
            state = channel.columns[k]
            if channel.places[state] == NONE:
                channel.places[state], search.outputs[count] = count, state
                count += 1
            channel.columns[k] = channel.places[state]
            key = _hash(_hash(key, at(channel.columns[k])), channel.bits[k])
        key = _hash(key, at(NONE))
    for j in range(count):
        channel.places[int(search.outputs[j])] = NONE
    return count, key | at(1)


@kernel
def blahut_arimoto(
    starts: Indices,
    columns: Indices,
    weights: Floats,
    width: int,
    tolerance: float,
    most: int,
    search: BlahutArimoto,
) -> int:
    """Iterate until the bounds in `progress` meet, or `most` times. Returns how many were taken.

    For any input distribution, the mutual information is a lower bound on the capacity, and the
    largest divergence of a row from the output distribution is an upper one. That leaves the
    steps free to gather momentum, which is dropped whenever the information falls.
    """
    inputs, outputs, progress = search.inputs, search.outputs, search.progress
    count = len(starts) - 1
    if progress[_ITERATIONS] == 0:
        progress[_LOWER] = progress[_INFORMATION] = progress[_SINCE_RESTART] = 0.0
        progress[_UPPER] = np.inf
        for i in range(count):
            inputs[4 * i] = inputs[4 * i + 1] = inputs[4 * i + 2] = 0.0
            for k in range(starts[i], starts[i + 1]):
                inputs[4 * i + 2] += weights[k] * math.log(max(weights[k], 1e-300))
    for iteration in range(most):
        top, total = -np.inf, 0.0
        resting = _FLOOR if int(progress[_ITERATIONS]) % _RESTS else -np.inf
        for i in range(count):
            top = max(top, inputs[4 * i])
        for j in range(width):
            outputs[j] = 0.0
        for i in range(count):
            if inputs[4 * i] > _FLOOR:
                inputs[4 * i] -= top
            inputs[4 * i] = max(inputs[4 * i], _FLOOR)
            if inputs[4 * i] <= resting:
                continue
            share = inputs[4 * i + 3] = math.exp(inputs[4 * i])
            total += share
            for k in range(starts[i], starts[i + 1]):
                outputs[columns[at(k)]] += share * weights[at(k)]
        for j in range(width):
            outputs[j] = math.log(max(outputs[j] / total, 1e-300))
        information, upper = 0.0, -np.inf
        for i in range(count):
            if inputs[4 * i] <= resting:
                upper = np.inf
                continue
            divergence = inputs[4 * i + 2]
            for k in range(starts[i], starts[i + 1]):
                divergence -= weights[at(k)] * outputs[columns[at(k)]]
            information += inputs[4 * i + 3] / total * divergence
            upper, inputs[4 * i + 3] = max(upper, divergence), divergence
        progress[_ITERATIONS] += 1
        progress[_LOWER] = max(progress[_LOWER], information)
        progress[_UPPER] = min(progress[_UPPER], upper)
        if progress[_UPPER] - progress[_LOWER] <= tolerance:
            return iteration + 1
        if information < progress[_INFORMATION] - 1e-15:
            progress[_SINCE_RESTART] = 0
        momentum = progress[_SINCE_RESTART] / (progress[_SINCE_RESTART] + 3)
        progress[_INFORMATION], progress[_SINCE_RESTART] = information, progress[_SINCE_RESTART] + 1
        for i in range(count):
            if inputs[4 * i] <= resting:
                continue
            pull = inputs[4 * i + 3] - information
            step = momentum * inputs[4 * i + 1] + pull
            inputs[4 * i] += pull + momentum * step
            inputs[4 * i + 1] = step if inputs[4 * i] > _FLOOR else 0.0
    return most


@kernel
def find_capacities(
    begin: int,
    end: int,
    states: Indices,
    steps: int,
    tolerance: float,
    process: Process,
    channel: Channel,
    search: BlahutArimoto,
    capacities: Floats,
) -> tuple[int, int]:
    """Fill in capacities in nats, for a while. Returns where to go on from, and a fault or 0."""
    work, progress = 0, search.progress
    while begin < end and work < _WORK_PER_CALL:
        first, last = enumerate_sequences(signed(states[begin]), steps, process, channel)
        if first == TOO_LARGE:
            return begin, TOO_LARGE
        width, key = _renumber(first, last, channel, search)
        slot = signed(key >> at(32)) % len(search.known_hashes)
        size = signed(channel.starts[last]) - signed(channel.starts[first]) + 8 * (last - first)
        work += 20 * (signed(channel.starts[last]) + last)
        if search.known_hashes[slot] != key:
            starts, most = channel.starts[first : last + 1], 10 + _WORK_PER_CALL // size
            work += size * blahut_arimoto(
                starts, channel.columns, channel.weights, width, tolerance, most, search
            )
            if progress[_UPPER] - progress[_LOWER] > tolerance:
                return begin, STUCK if progress[_ITERATIONS] > MOST_ITERATIONS else 0
            search.known_hashes[slot], search.known_values[slot] = key, progress[_LOWER]
            progress[_ITERATIONS] = 0
        capacities[begin] = search.known_values[slot]
        begin += 1
    return begin, 0
