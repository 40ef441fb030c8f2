"""Benchmark MDPs whose structure differs from those in `families`.

Each has 1 to 10 million nonzeros at `size` 1, and `size` scales that roughly linearly.
"""

from collections.abc import Callable

import numpy as np
from families import Problem, all_pairs, assemble
from scipy import stats


def seasons(size: float = 1, seed: int = 0) -> Problem:
    """A reservoir through the 52 weeks of the year: every policy's chain has period 52."""
    rng, weeks, levels = np.random.default_rng(seed), 52, max(int(2000 * size), 8)
    s, a = all_pairs(weeks * levels, 6)
    week, level = np.divmod(s, levels)
    phase = 2 * np.pi * week / weeks
    unit = max(levels / 150, 1)
    release = np.minimum(np.rint(2 * unit * a), level)
    inflow = np.rint(unit * (1 + 0.8 * np.sin(phase))[:, None] * np.arange(9))
    after = np.minimum((level - release)[:, None] + inflow, levels - 1).astype(int)
    successors = (week[:, None] + 1) % weeks * levels + after
    chances = stats.binom.pmf(np.arange(9), 8, 0.45 + 0.1 * rng.random())
    price = 1 + 0.5 * np.cos(phase) + 0.1 * rng.random(weeks)[week]
    power = np.sqrt(release / unit) * (0.5 + level / levels)
    return assemble(s, a, successors, chances, price * power, 0.999)


def pendulum(size: float = 1, seed: int = 0) -> Problem:
    """Swing up a pendulum on an angle-speed grid, with bilinear interpolation between points."""
    rng, side = np.random.default_rng(seed), max(int(300 * size**0.5), 4)
    s, a = all_pairs(side * side, 9)
    angle, speed = 2 * np.pi * (s // side) / side - np.pi, 16 * (s % side) / (side - 1) - 8
    torque, gravity, step = (a - 4) / 2, 14 + 2 * rng.random(), 0.05
    cost = angle**2 + 0.1 * speed**2 + 0.01 * torque**2
    speed = np.clip(speed + step * (gravity * np.sin(angle) + 3 * torque), -8, 8)
    x, y = (angle + step * speed + np.pi) * side / (2 * np.pi), (speed + 8) * (side - 1) / 16
    row, column = np.floor(x).astype(int), np.minimum(y.astype(int), side - 2)
    down, right = np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1])
    successors = (row[:, None] + down) % side * side + column[:, None] + right
    chances = np.abs(1 - down - (x - row)[:, None]) * np.abs(1 - right - (y - column)[:, None])
    return assemble(s, a, successors, chances, -step * cost, 0.995)


def network(size: float = 1, seed: int = 0) -> Problem:
    """Factored: machines in a ring fail faster beside a failed one. One is rebooted at a time."""
    rng, machines = np.random.default_rng(seed), max(round(15 + 0.85 * np.log2(size)), 3)
    s, a = all_pairs(2**machines, machines + 1)
    bits = 1 << np.arange(machines)
    up = (s[:, None] & bits) > 0
    fail = up * (0.5 + rng.random(machines)) * np.where(np.roll(up, 1, axis=1), 0.1, 0.6) / machines
    reboot = np.append(bits, 0)[a]
    successors = np.column_stack([s[:, None] & ~bits, s | reboot, s])
    rest = 1 - fail.sum(axis=1)
    chances = np.column_stack([fail, 0.8 * rest, 0.2 * rest])
    return assemble(s, a, successors, chances, up.mean(axis=1) - 0.05 * (reboot > 0), 0.99)


def banded(size: float = 1, seed: int = 0) -> Problem:
    """Steer a noisy level towards a target: rows of about 200 neighbouring states."""
    rng, n, reach = np.random.default_rng(seed), max(int(8000 * size), 8), 100
    s, a = all_pairs(n, 5)
    moves = np.arange(-reach, reach + 1)
    spread = reach / 5 * (1 + 0.3 * np.sin(7 * s / n + rng.random()))
    chances = stats.norm.pdf(moves, 5.0 * (a - 2)[:, None], spread[:, None])
    cost = 10 * (s / n - 0.4 - 0.2 * rng.random()) ** 2 + 0.05 * (a - 2) ** 2
    return assemble(s, a, np.clip(s[:, None] + moves, 0, n - 1), chances, -cost, 0.999)


def routing(size: float = 1, seed: int = 0) -> Problem:
    """Send each arrival to one of three queues, or turn it away: a 3-D grid, so LU fills in."""
    rng, cap = np.random.default_rng(seed), max(int(50 * size ** (1 / 3)), 3)
    s, a = all_pairs(cap**3, 4)
    lengths = np.column_stack(np.unravel_index(s, (cap, cap, cap)))
    strides = np.array([cap * cap, cap, 1])
    joins = (a[:, None] == np.arange(3)) & (lengths < cap - 1)
    successors = np.column_stack([s + joins @ strides, s[:, None] - (lengths > 0) * strides])
    chances = [0.47 + 0.02 * rng.random(), 0.22, 0.17, 0.12]
    cost = (lengths @ [1.0, 1.5, 2.0] + 600 * ~joins.any(axis=1)) / 100
    return assemble(s, a, successors, chances, -cost, 0.999)


def roads(size: float = 1, seed: int = 0) -> Problem:
    """A deterministic graph, mostly of local edges: nothing mixes, and policies end in cycles."""
    rng, n = np.random.default_rng(seed), max(int(250_000 * size), 8)
    s, a = all_pairs(n, 8)
    local = (s + rng.integers(-50, 51, len(s))) % n
    successors = np.where(rng.random(len(s)) < 0.002, rng.integers(n, size=len(s)), local)
    return assemble(s, a, successors[:, None], 1.0, rng.random(len(s)), 0.999)


def layers(size: float = 1, seed: int = 0) -> Problem:
    """A project in stages that can be abandoned: acyclic but for two absorbing states."""
    rng = np.random.default_rng(seed)
    depth, width = max(int(400 * size**0.5), 2), max(int(500 * size**0.5), 2)
    n = depth * width
    done, abandoned = n, n + 1
    s, a = all_pairs(n, 4)
    s, a = np.append(s, [done, abandoned]), np.append(a, [0, 0])
    shape = (len(s), 6)
    layer = s[:, None] // width + 1 + (rng.random(shape) < 0.1)
    place = np.clip(s[:, None] % width + rng.integers(-20, 21, shape), 0, width - 1)
    successors = np.where(layer < depth, layer * width + place, done)
    chances = rng.random(shape) + 0.1
    successors[:, 0], chances[:, 0] = abandoned, 0.004 * a
    successors[-2:], chances[-2:] = s[-2:, None], 1
    rewards = np.where(s < n, rng.random(len(s)) + 0.05 * a, 0)
    return assemble(s, a, successors, chances, rewards, 0.9999)


MORE_FAMILIES: dict[str, Callable[..., Problem]] = {
    family.__name__: family
    for family in (seasons, pendulum, network, banded, routing, roads, layers)
}
