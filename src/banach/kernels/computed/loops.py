"""Loops over a range of states, on the CPU.

They are templates: `specialised` copies one, and gives the names below a model's own functions.
"""

import math
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.kernels.bounds.computed import mean_at_most
from banach.kernels.bounds.rounding import LARGEST, TINY
from banach.kernels.casts import at, signed
from banach.kernels.distributions import ROUNDED_ZERO, SUM_TOLERANCE

if TYPE_CHECKING:
    from banach.linalg.rows import Rows

n_actions = n_events = 0
normalised = False
_unknown: Any = None
decode = encode = inside = ended = allowed = weight = step = _unknown  # as in `Process`
advantage = bound = follow = draw = _unknown  # as in `Backups`


def survey(
    begin: int, end: int, sign: float, place: Floats
) -> tuple[bool, int, int, int, float, float, float]:
    """Check every outcome. `place[0]` is the state reached, for a fault or an exception.

    Returns whether all is well; the numbers of terminal states, pairs and outcomes; the extremes
    of a pair's expected loss and gain, taken apart; and a bound on the greatest expected reward.
    """
    terminal = pairs = outcomes = 0
    gains = losses = 0.0
    best = -math.inf
    for position in range(begin, end):
        place[0] = position
        state, before = decode(at(position)), pairs
        for action in range(0 if ended(state) else n_actions):
            if not allowed(state, action):
                continue
            total = gain = loss = 0.0
            faults = 0
            for event in range(n_events):
                chance = weight(state, action, event)
                if normalised or not ROUNDED_ZERO <= chance <= 0:
                    successor, reward = step(state, action, event)
                    faults += (not inside(successor)) | (not abs(reward) < LARGEST) | (chance < 0)
                    paid = sign * reward
                    total += chance
                    gain += chance * paid + TINY if paid > 0 else 0.0
                    loss += TINY - chance * paid if paid < 0 else 0.0
                    outcomes += 1
            if faults or not abs(total - 1) <= SUM_TOLERANCE:
                return False, 0, 0, 0, 0.0, 0.0, 0.0
            pairs += 1
            gains, losses = max(gains, gain), max(losses, loss)
            best = max(best, mean_at_most(gain, loss, total, n_events))
        terminal += pairs == before
    return True, terminal, pairs, outcomes, -losses, gains, best


def outcome_at(position: int, action: int, event: int) -> tuple[int, float, float]:
    """The next position, or -1 for none; the probability; and the reward."""
    state = decode(at(position))
    if ended(state) or not allowed(state, action):
        return -1, 0.0, 0.0
    chance = weight(state, action, event)
    if not chance > 0:
        return -1, 0.0, 0.0
    successor, reward = step(state, action, event)
    return signed(encode(successor)) if inside(successor) else -1, chance, 1.0 * reward


def bound_residuals(
    begin: int,
    end: int,
    choices: Indices,
    discount: float,
    values: Floats,
    anchors: Floats,
    policy: Indices,
    below: Floats,
    above: Floats,
    pay: float,
    side: float,
) -> tuple[float, float]:
    """`BellmanOperator.residual_bounds`. Unless `choices` is empty, it has the only actions."""
    least, greatest = math.inf, -math.inf
    for position in range(begin, end):
        k = at(position)
        held = signed(choices[k]) if len(choices) else signed(NONE)
        policy[k], low, high = bound(decode(k), values, anchors[k], held, discount, pay, side)
        below[k], above[k] = low, high
        least, greatest = min(least, low), max(greatest, high)
    return least, greatest


def apply_policy(
    begin: int,
    end: int,
    discount: float,
    values: Floats,
    policy: Indices,
    out: Floats,
    pay: float,
    sizes: float,
    stride: float,
) -> tuple[float, float]:
    least, greatest = math.inf, -math.inf
    for position in range(begin, end):
        k = at(position)
        change = follow(k, values, signed(policy[k]), discount, pay, sizes)
        out[k] = values[k] + stride * change
        least, greatest = min(least, change), max(greatest, change)
    return least, greatest


def mark_reached(begin: int, end: int, shift: int, marks: Mask) -> None:
    """Mark each block of `2**shift` states that holds a successor."""
    for position in range(begin, end):
        state = decode(at(position))
        for action in range(0 if ended(state) else n_actions):
            if allowed(state, action):
                for event in range(n_events):
                    if normalised or weight(state, action, event) > 0:
                        block = encode(step(state, action, event)[0]) >> at(shift)
                        if not marks[block]:  # threads share the marks, so write seldom
                            marks[block] = True


def mark_allowed(begin: int, end: int, first: int, marks: Mask) -> None:
    """A row of `marks` for each state from `first` on."""
    for row in range(begin, end):
        state = decode(at(first + row))
        over = ended(state)
        for action in range(n_actions):
            marks[row, action] = not over and allowed(state, action)


def fill_q(
    begin: int,
    end: int,
    states: Indices,
    actions: Indices,
    values: Floats,
    discount: float,
    pay: float,
    q: Floats,
    errors: Floats,
) -> None:
    """For some pairs."""
    for pair in range(begin, end):
        state, action = decode(at(states[pair])), signed(actions[pair])
        q[pair], errors[pair] = advantage(state, action, values, 0.0, discount, pay)


def fill_rows(states: Indices, actions: Indices, rows: "Rows", rewards: Floats) -> None:
    """The outcomes of some pairs, as they are given."""
    starts, columns, weights = rows
    entry = 0
    for pair in range(len(states)):
        state, action = decode(at(states[pair])), signed(actions[pair])
        for event in range(n_events):
            chance = weight(state, action, event)
            if chance > 0:
                successor, rewards[entry] = step(state, action, event)
                columns[entry], weights[entry] = encode(successor), chance
                entry += 1
        starts[pair + 1] = entry


def step_lanes(
    states: NDArray[Any],
    actions: NDArray[Any],
    restart: Mask,
    uniforms: Floats,
    rewards: Floats,
    masks: NDArray[Any],
    terminated: Mask,
) -> None:
    """One step in each lane, but for those that restart, whose new states are already in place.

    An action that `masks` does not allow stands for the first that it does.
    """
    for lane in range(len(states)):
        rewards[lane] = 0.0
        if not (restart[lane] or terminated[lane]):
            action = actions[lane]
            if not masks[lane, action]:
                action = 0
                while not masks[lane, action]:
                    action += 1
            states[lane], rewards[lane] = draw(decode(at(states[lane])), action, uniforms[lane])
        state = decode(at(states[lane]))
        over, terminated[lane] = ended(state), True
        for action in range(n_actions):
            masks[lane, action] = not over and allowed(state, action)
            terminated[lane] &= not masks[lane, action]


def walk(
    position: int,
    age: int,
    most_steps: int,
    policy: Indices,
    starts: Indices,
    uniforms: Floats,
    trail: NDArray[Any],
    rewards: Floats,
) -> tuple[int, int]:
    """Fill a row of `trail` for each step: state, action, next state, and 1 for an episode's end
    or 2 for its cut. An empty `policy` picks any allowed action. Returns where to go on from.
    """
    for k in range(len(trail)):
        position = position if age else signed(starts[k])
        state, action, pick, count = decode(at(position)), 0, uniforms[k, 0], 0
        if len(policy):
            action = signed(policy[position])
        else:
            for option in range(n_actions):
                count += 1 if allowed(state, option) else 0
            left = int(pick * count)
            while left or not allowed(state, action):
                left -= 1 if allowed(state, action) else 0
                action += 1
        successor, rewards[k] = draw(state, action, uniforms[k, 1])
        trail[k, 0], trail[k, 1], trail[k, 2] = position, action, successor
        position, age = signed(successor), age + 1
        state, option = decode(at(position)), 0
        over = ended(state)
        while not over and not allowed(state, option):
            option += 1
            over = option == n_actions
        trail[k, 3] = 1 if over else 2 if age == most_steps else 0
        age = 0 if trail[k, 3] else age
    return position, age
