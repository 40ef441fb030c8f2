"""From text such as `sarsa,epsilon=0.1` to a learner with its settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

from banach.cli.evaluate import load_policy
from banach.cli.source import _parameters as parse_parameters
from banach.errors import ModelError

HELP = (
    "q-learning, double-q-learning, sarsa, expected-sarsa, posterior-sampling, random-search, "
    "cross-entropy, reinforce, actor-critic or fitted-q; with --policy, td "
    "or monte-carlo. Settings may follow, as in sarsa,epsilon=0.1,step-size=0.05."
)
_OF_A_CLASS = "policy", "stack", "low", "high"


def chosen_learner(text: str, policy: Any) -> Callable[..., Any]:
    from banach.learn import Boltzmann, CountBonus, EpsilonGreedy
    from banach.learn.approximate.run import LEARNERS
    from banach.learn.comparison import learner_named

    name, *settings = text.split(",")
    learner, given = learner_named(name.strip()), parse_parameters(settings)
    takes = signature(learner).parameters
    if learner.__name__ in LEARNERS:
        return _with_parameters(learner, name, given, policy)
    ways = {"epsilon": EpsilonGreedy, "temperature": Boltzmann, "bonus": CountBonus}
    known = ["step_size", "initial_values", *(ways if "exploration" in takes else ())]
    known += [key for key in ("trace_decay", "every_visit") if key in takes]
    if stray := next((key for key in given if key not in known), None):
        raise ModelError(f"{name} has no setting {stray!r}. It has {', '.join(known)}.")
    if len(asked := [key for key in ways if key in given]) > 1:
        raise ModelError(f"{' and '.join(asked)} are different ways to explore. Choose one.")
    if asked:
        given["exploration"] = ways[asked[0]](given.pop(asked[0]))
    if policy is None and "policy" in takes:
        raise ModelError(f"{name} learns the values of a policy. Give one with --policy.")
    if policy is not None and "policy" not in takes:
        raise ModelError(f"{name} finds its own policy. --policy goes with td or monte-carlo.")
    return partial(learner, **given, **({} if policy is None else {"policy": policy}))


def _with_parameters(
    learner: Callable[..., Any], name: str, given: dict[str, Any], followed: Any
) -> Callable[..., Any]:
    if followed is not None:
        raise ModelError(f"{name} finds its own policy. --policy goes with td or monte-carlo.")
    takes = signature(learner).parameters
    known = [key for key, x in takes.items() if x.kind is x.KEYWORD_ONLY] + ["lanes", "normalize"]
    known = [key for key in known if key not in ("optimizer", "regressor", "policy")]
    known += _OF_A_CLASS
    if stray := next((key for key in given if key not in known), None):
        raise ModelError(f"{name} has no setting {stray!r}. It has {', '.join(known)}.")
    if shape := {key: given.pop(key) for key in _OF_A_CLASS if key in given}:
        given["policy"] = _policy_class(**shape)
    return partial(learner, **given)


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


def followed_policy(experience: Any, path: Path | None) -> Any:
    from banach.learn.tabular.spaces import blank_model
    from banach.learn.task import model_and_environment
    from banach.models.computed.model import ComputedMDP
    from banach.models.pomdp import POMDP

    if path is None:
        return None
    if isinstance(experience, ComputedMDP | POMDP):
        return load_policy(experience, path)
    model, env = model_and_environment(experience)
    return load_policy(model or blank_model(env), path)
