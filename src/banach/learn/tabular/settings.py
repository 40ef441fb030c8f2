"""Step sizes and ways to explore."""

from dataclasses import astuple, dataclass
from typing import Any, TypeAlias

from banach.errors import ModelError
from banach.kernels.learning import layout
from banach.models.numbers import as_between

LARGEST = 1e150
"""Keeps values from overflowing to -inf, which would mark their actions as not allowed."""


@dataclass(frozen=True)
class Decay:
    """After n earlier visits, `end + (start - end) * (visits / (visits + n)) ** power`.

    As a step size, it meets the Robbins-Monro conditions if `end` is 0 and `power` is above 0.5.
    `Decay()` is 1, 1/2, 1/3 ..., which takes a plain mean.
    """

    start: float = 1.0
    end: float = 0.0
    visits: float = 1.0
    """With a power of 1, it is half way down after this many."""
    power: float = 1.0

    def __post_init__(self) -> None:
        start = as_between(self.start, "start", 0, LARGEST)
        checked = {
            "start": start,
            "end": as_between(self.end, "end", 0, start),
            "visits": as_between(self.visits, "visits", 1e-9, LARGEST),
            "power": as_between(self.power, "power", 0, 1),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)


def as_decay(given: Any, name: str, most: float = LARGEST) -> Decay:
    """A number stands for a constant."""
    if isinstance(given, Decay):
        as_between(given.start, name, 0, most)
        return given
    constant = as_between(given, name, 0, most)
    return Decay(constant, constant)


_EPSILON = Decay(1.0, 0.1, visits=1000)
_TEMPERATURE = Decay(1.0, 0.01, visits=1000)


@dataclass(frozen=True)
class EpsilonGreedy:
    """With chance `epsilon` any allowed action, and otherwise one of the best, at random."""

    epsilon: float | Decay = _EPSILON
    """A `Decay` counts the visits to the state."""

    def __post_init__(self) -> None:
        as_decay(self.epsilon, "epsilon", 1)


@dataclass(frozen=True)
class Boltzmann:
    """Chances in proportion to `exp(Q / temperature)`."""

    temperature: float | Decay = _TEMPERATURE
    """In the units of the rewards. A `Decay` counts the visits to the state."""

    def __post_init__(self) -> None:
        as_decay(self.temperature, "temperature")


@dataclass(frozen=True)
class CountBonus:
    """The highest `Q + scale * sqrt(ln N(s) / N(s, a))`, with untried actions first."""

    scale: float | Decay = 1.0
    """In the units of the rewards."""

    def __post_init__(self) -> None:
        as_decay(self.scale, "scale")


@dataclass(frozen=True)
class PosteriorSampling:
    """Now and then, draw a model that fits the steps so far, solve it, and follow its policy."""

    reward_range: tuple[float, float] | None = None
    """The least and most that a step may pay or cost. By default a model's own, or else -1 to 1.
    It widens to hold whatever is seen."""

    def __post_init__(self) -> None:
        given: object = self.reward_range
        if given is None:
            return
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise ModelError(f"`reward_range` must be a pair such as (0, 1), not {given!r}.")
        low = as_between(given[0], "reward_range", -LARGEST, LARGEST)
        as_between(given[1], "reward_range", low, LARGEST)


Exploration: TypeAlias = EpsilonGreedy | Boltzmann | CountBonus | PosteriorSampling

EXPLORATIONS: dict[str, type[Exploration]] = {
    "epsilon_greedy": EpsilonGreedy,
    "boltzmann": Boltzmann,
    "count_bonus": CountBonus,
    "posterior_sampling": PosteriorSampling,
}

RULES = {
    "q_learning": layout.Q_LEARNING,
    "double_q_learning": layout.DOUBLE_Q,
    "sarsa": layout.SARSA,
    "expected_sarsa": layout.EXPECTED_SARSA,
    "posterior_sampling": layout.NO_UPDATE,
    "td": layout.TD,
    "monte_carlo": layout.MONTE_CARLO,
    "simulate": layout.NO_UPDATE,
}


@dataclass(frozen=True)
class TabularSettings:
    """Everything that sets one tabular learner apart from another."""

    learner: str
    step_size: Decay
    exploration: Exploration | None
    """None to follow a given policy."""
    trace_decay: float = 0.0
    every_visit: bool = False
    free_loops: bool = False
    """Whether to look out for loops that pay nothing."""

    def __post_init__(self) -> None:
        if not isinstance(self.exploration, Exploration | None):
            names = ", ".join(f"{kind.__name__}()" for kind in EXPLORATIONS.values())
            raise ModelError(
                f"`exploration` must be one of banach.learn's {names}; not {self.exploration!r}."
            )
        if as_decay(self.step_size, "step_size", 1).start == 0:
            raise ModelError("With a `step_size` of 0 nothing would be learned.")
        as_between(self.trace_decay, "trace_decay", 0, 1)

    @property
    def rule(self) -> int:
        return layout.TD_LAMBDA if self.trace_decay else RULES[self.learner]

    @property
    def plans(self) -> bool:
        return isinstance(self.exploration, PosteriorSampling)

    @property
    def derives_values(self) -> bool:
        """Whether the values to report come from the evidence, and not straight from the table."""
        return self.free_loops or self.rule == layout.NO_UPDATE

    @property
    def recording(self) -> bool:
        return self.learner == "simulate" or self.plans or self.free_loops

    @property
    def table_rows(self) -> int:
        if self.rule in (layout.DOUBLE_Q, layout.TD_LAMBDA, layout.MONTE_CARLO):
            return int(layout.SECOND) + 1
        planned = self.plans or self.exploration is None
        return int(layout.PLAN if planned else layout.ARRIVALS) + 1

    def lane_fields(self) -> dict[str, Any]:
        explorer = layout.GIVEN
        amount: float | Decay = 0.0
        match self.exploration:
            case EpsilonGreedy(amount):
                explorer = layout.EPSILON_GREEDY
            case Boltzmann(amount):
                explorer = layout.BOLTZMANN
            case CountBonus(amount):
                explorer = layout.COUNT_BONUS
            case PosteriorSampling():
                explorer = layout.PLANNED
        return {
            "rule": self.rule,
            "explorer": explorer,
            "exploration": astuple(as_decay(amount, "exploration")),
            "step_size": astuple(self.step_size),
            "trace_decay": self.trace_decay,
            "every_visit": bool(self.every_visit),
            "recording": self.recording,
        }
