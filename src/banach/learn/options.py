"""The keywords that learners share."""

from typing import TypedDict

from banach.learn.history import ROWS
from banach.learn.tabular.settings import Decay
from banach.learn.task import as_steps
from banach.models.labels import suggestion
from banach.models.objectives import StateValues


class Options(TypedDict, total=False):
    """The keywords that every learner takes."""

    seed: int | None
    """Default 0. None takes fresh entropy."""
    runs: int
    """How many independent runs to make. Default 1."""
    episode_steps: int | None
    """Begin again after this many steps. It is a time limit, not an ending."""
    score: bool
    """Whether to solve the model, if there is one, and score against it. Default True."""
    record_every: int | None
    """The steps between rows of the history. By default there are 50 rows."""
    progress: bool
    """Whether to show a bar on a terminal. Default True."""


class TabularOptions(Options, total=False):
    """What every tabular learner takes, besides `Options`."""

    step_size: float | Decay | None
    """A constant, or a `Decay` by visits. The default decays, at a pace to suit the objective."""
    initial_values: StateValues | None
    """Default 0. Values better than any that can be had make a greedy learner explore."""


class ApproximateOptions(Options, total=False):
    """What every learner with parameters takes, besides `Options`."""

    lanes: int
    """How many episodes are stepped side by side. A vector environment has its own number."""
    normalize: bool
    """Whether to standardise the observations. Default True."""


def check_names(options: Options, kind: type) -> None:
    known = kind.__annotations__
    if stray := next((name for name in options if name not in known), None):
        raise TypeError(f"This learner has no argument {stray!r}.{suggestion(stray, known)}")


def steps_per_row(options: Options, steps: int) -> int:
    every = options.get("record_every")
    return max(1, -(-steps // ROWS)) if every is None else as_steps(every, "record_every", 1)
