"""Learning from samples."""

from banach.learn.approximate.agent import Agent
from banach.learn.approximate.api import (
    actor_critic,
    cross_entropy,
    fitted_q,
    random_search,
    reinforce,
)
from banach.learn.approximate.classes import Linear, Network, Tabular
from banach.learn.approximate.features import Fourier, TileCoding
from banach.learn.approximate.run import ApproximateRun, Diverged
from banach.learn.comparison import compare
from banach.learn.gradient import (
    EstimatorReport,
    PolicyGradient,
    gradient_estimators,
    policy_gradient,
)
from banach.learn.intervals import PolicyEstimate, confidence_interval
from banach.learn.options import ApproximateOptions, Options, TabularOptions
from banach.learn.regulator import Regulator, RegulatorSolution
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
    "Agent",
    "ApproximateOptions",
    "ApproximateRun",
    "Boltzmann",
    "CountBonus",
    "Decay",
    "Diverged",
    "EpsilonGreedy",
    "EstimatorReport",
    "Fourier",
    "Linear",
    "Network",
    "Options",
    "PolicyEstimate",
    "PolicyGradient",
    "PosteriorSampling",
    "Regulator",
    "RegulatorSolution",
    "Run",
    "Tabular",
    "TabularOptions",
    "TabularRun",
    "TileCoding",
    "actor_critic",
    "compare",
    "confidence_interval",
    "cross_entropy",
    "double_q_learning",
    "expected_sarsa",
    "fitted_q",
    "gradient_estimators",
    "monte_carlo",
    "policy_gradient",
    "posterior_sampling",
    "q_learning",
    "random_search",
    "reinforce",
    "sarsa",
    "td",
]
