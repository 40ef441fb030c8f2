"""What a MODEL argument can turn out to be, and what to say to a command that cannot take it."""

from collections.abc import Sequence
from enum import Enum

import banach
from banach.errors import ModelError


class Kind(Enum):
    """Each in words, with what can be done with it."""

    MDP = "a decision process", "`banach solve` finds its best policy."
    POMDP = "a POMDP", "`banach solve`, `evaluate`, `report` and `simulate` take one."
    CHAIN = "a Markov chain", "It has no actions. `banach analyze` describes it."
    SOLUTION = (
        "a solution",
        "`banach report` explains it, and `banach evaluate` takes it as POLICY.",
    )
    POLICY = "a policy", "`banach evaluate MODEL POLICY` prices it."
    RUN = "a learner's run", "`banach learn` resumes it, and --policy-output saves its policy."
    OTHER = "", "Build one with a function such as banach.from_function or banach.from_table."


MODELS = Kind.MDP, Kind.POMDP

# By name, and the commonest first, so that a kind is imported only if those before it do not fit.
_CLASSES = {
    Kind.MDP: ("MDP",),
    Kind.POMDP: ("POMDP",),
    Kind.CHAIN: ("MarkovChain",),
    Kind.SOLUTION: ("Solution", "BeliefSolution"),
    Kind.POLICY: ("Policy", "StochasticPolicy", "StagedPolicy", "AlphaPolicy", "Controller"),
}


def kind_of(thing: object) -> Kind:
    for kind, names in _CLASSES.items():
        if any(isinstance(thing, getattr(banach, name)) for name in names):
            return kind
    return Kind.RUN if isinstance(thing, banach.learn.Run) else Kind.OTHER


def in_words(thing: object) -> str:
    return kind_of(thing).value[0] or f"an object of type {type(thing).__name__}"


def one_of(choices: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(choices[:-1]), choices[-1])))


def require_kind(thing: object, name: str, kinds: tuple[Kind, ...]) -> None:
    if (kind := kind_of(thing)) not in kinds:
        wanted = one_of([each.value[0] for each in kinds if each is not Kind.OTHER])
        raise ModelError(
            f"{name} gives {in_words(thing)}, and this command needs {wanted}. {kind.value[1]}"
        )
