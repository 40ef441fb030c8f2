"""Ready-made models. Each is a function of a few parameters, and short enough to copy and adapt."""

from banach.problems._bandits import bandit, bayesian_bandit
from banach.problems._cube import pocket_cube
from banach.problems._gridworld import gridworld
from banach.problems._inventory import inventory
from banach.problems._pacman import pacman
from banach.problems._perishable import perishable_inventory
from banach.problems._pomdps import rock_sample, tiger
from banach.problems._portfolio import portfolio
from banach.problems._queue import queue_control
from banach.problems._random import random_mdp
from banach.problems._replacement import machine_replacement
from banach.problems._riverswim import riverswim
from banach.problems._treatment import treatment_timing

__all__ = [
    "bandit",
    "bayesian_bandit",
    "gridworld",
    "inventory",
    "machine_replacement",
    "pacman",
    "perishable_inventory",
    "pocket_cube",
    "portfolio",
    "queue_control",
    "random_mdp",
    "riverswim",
    "rock_sample",
    "tiger",
    "treatment_timing",
]
