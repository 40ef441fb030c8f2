"""Learning from samples."""

from banach.learn.comparison import compare
from banach.learn.intervals import PolicyEstimate, confidence_interval
from banach.learn.run import Run
from banach.learn.tabular.api import (
    double_q_learning,
    expected_sarsa,
    monte_carlo,
    posterior_sampling,
    q_learning,
    sarsa,
    td,
)
from banach.learn.tabular.run import TabularRun
from banach.learn.tabular.settings import (
    Boltzmann,
    CountBonus,
    Decay,
    EpsilonGreedy,
    PosteriorSampling,
)

__all__ = [
    "Boltzmann",
    "CountBonus",
    "Decay",
    "EpsilonGreedy",
    "PolicyEstimate",
    "PosteriorSampling",
    "Run",
    "TabularRun",
    "compare",
    "confidence_interval",
    "double_q_learning",
    "expected_sarsa",
    "monte_carlo",
    "posterior_sampling",
    "q_learning",
    "sarsa",
    "td",
]
