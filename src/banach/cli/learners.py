"""From text such as `sarsa,epsilon=0.1` to a learner with its settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from typing import Any

from banach.cli.source import parse_settings
from banach.errors import ModelError

HELP = (
    "q-learning, double-q-learning, sarsa, expected-sarsa, posterior-sampling, random-search, "
    "cross-entropy, reinforce, actor-critic or fitted-q; with --policy, td "
    "or monte-carlo. Settings may follow, as in sarsa,epsilon=0.1,step-size=0.05."
)
_OF_A_CLASS = "policy", "stack", "low", "high"
_FOR_A_LOG = "columns", "sheet", "encoding"
_NOT_TEXT = "exploration", "reward_range", "optimizer", "regressor", "policy", *_FOR_A_LOG
"""Keywords that take objects, or are for a log."""


def chosen_learner(text: str, policy: Any) -> Callable[..., Any]:
    """`policy` is the one whose values are to be learned, if any."""
    from banach.learn.approximate.run import LEARNERS
    from banach.learn.comparison import PREDICTION, learner_named

    name, *settings = text.split(",")
    learner, given = learner_named(name.strip()), parse_settings(settings)
    predicts = learner in PREDICTION.values()
    if predicts and policy is None:
        raise ModelError(f"{name} learns the values of a policy. Give one with --policy.")
    if policy is not None and not predicts:
        raise ModelError(f"{name} finds its own policy. --policy goes with td or monte-carlo.")
    own = [key for key, x in signature(learner).parameters.items() if x.kind is x.KEYWORD_ONLY]
    read = _approximate_keywords if learner.__name__ in LEARNERS else _tabular_keywords
    return partial(learner, **read(name, own, given), **({"policy": policy} if predicts else {}))


def _tabular_keywords(name: str, own: list[str], given: dict[str, Any]) -> dict[str, Any]:
    from banach.learn import Boltzmann, CountBonus, EpsilonGreedy

    ways = {"epsilon": EpsilonGreedy, "temperature": Boltzmann, "bonus": CountBonus}
    known = ["step_size", "initial_values", *(ways if "exploration" in own else ())]
    _check_known(name, given, known + [key for key in own if key not in _NOT_TEXT])
    if len(asked := [key for key in ways if key in given]) > 1:
        raise ModelError(f"{' and '.join(asked)} are different ways to explore. Choose one.")
    if asked:
        given["exploration"] = ways[asked[0]](given.pop(asked[0]))
    return given


def _approximate_keywords(name: str, own: list[str], given: dict[str, Any]) -> dict[str, Any]:
    known = [key for key in own if key not in _NOT_TEXT]
    _check_known(name, given, [*known, "lanes", "normalize", *_OF_A_CLASS])
    if shape := {key: given.pop(key) for key in _OF_A_CLASS if key in given}:
        given["policy"] = _policy_class(**shape)
    return given


def _check_known(name: str, given: dict[str, Any], known: list[str]) -> None:
    if (stray := next((key for key in given if key not in known), None)) is not None:
        raise ModelError(f"{name} has no setting {stray!r}. It has {', '.join(known)}.")


def _policy_class(policy: Any = "", stack: Any = 1, **bounds: Any) -> Any:
    from banach.learn import Fourier, Linear, Network, Tabular, TileCoding

    box: Any = {name: str(numbers).split(":") for name, numbers in bounds.items()}
    bases = {"tiles": Linear(TileCoding(**box)), "fourier": Linear(Fourier(**box))}
    classes = {"tabular": Tabular(), "weights": Tabular("weights"), "linear": Linear()}
    classes |= bases | {"network": Network()}
    if (chosen := str(policy)) not in (known := bases if bounds else classes):
        asked = f"; not {chosen!r}" if chosen else ", to go with stack, low or high"
        raise ModelError(f"policy must be one of {', '.join(known)}{asked}.")
    return replace(classes[chosen], stack=stack)
