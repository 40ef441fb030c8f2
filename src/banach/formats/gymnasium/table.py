"""Models from Gymnasium environments that publish their transition table as `P`."""

import warnings
from collections.abc import Mapping
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.formats.gymnasium.copies import trial_copy
from banach.formats.gymnasium.masks import METHOD, taxi_masks
from banach.formats.gymnasium.trial import INSTEAD, Table, Trial
from banach.formats.gymnasium.wrappers import is_stock, layers
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal, terminal_mask
from banach.models.build.distributions import offsets
from banach.models.build.matrices import floats
from banach.models.labels import END, Label, Labels, encode
from banach.models.mdp import MDP

if TYPE_CHECKING:
    from gymnasium import Env

"""The terminal state that every terminating outcome leads to."""

# Gymnasium's wrappers whose `step` and `reset` pass observations, actions and rewards unchanged.
_HARMLESS = {
    "AddWhiteNoise",
    "Autoreset",
    "HumanRendering",
    "ObstructView",
    "OrderEnforcing",
    "PassiveEnvChecker",
    "RecordEpisodeStatistics",
    "RecordVideo",
    "RenderCollection",
    "TimeLimit",
    "Wrapper",
}


def from_gymnasium(
    env: "Env[Any, Any] | str | Table",
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
) -> MDP:
    """Build the exact model of an environment, or refuse if its table does not describe it.

    The states are the environment's own observations, and then "end". A time limit is no part of
    the model: solve with `FiniteHorizon` to respect one. Masked actions are left out.

    Args:
        env: An environment, or its id. Or a table in the form of `P`, which is taken as it is.
        start: A state, or a mapping to probabilities. Default: the environment's own.
        minimize: Whether the rewards are costs.
        terminal: More terminal states, or a predicate on observations.
    """
    return read_table(make(env) if isinstance(env, str) else env, start, minimize, terminal)


def read_table(
    env: Any,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
    *,
    heed_taxi: bool = False,
) -> MDP:
    """`from_gymnasium`. Taxi's mask only marks actions that do nothing, so it counts if heeded."""

    def build(table: Table, start: Start) -> MDP:
        draft = _draft(table)
        ended = terminal_mask(Labels(table, "state"), terminal, draft.faults)
        ended |= [not choices for choices in table.values()]
        return assemble(draft, start=start, minimize=minimize, terminal=np.append(ended, True))

    if isinstance(env, Mapping):
        return build(_table(env, "This"), start)
    env = _without_harmless_wrappers(env)
    core = env.unwrapped
    name = str(core.spec.id if core.spec else type(core).__name__)
    if getattr(core, "fickle_passenger", False) and getattr(core, "fickle_probability", 1):
        raise ModelError(
            f"The transition table of {name} leaves out the fickle passenger. {INSTEAD}"
        )
    table = _table(getattr(core, "P", None), name)
    stated = _stated_start(core, name, table) if start is None else None
    if type(core).__module__.startswith("banach."):
        table |= {state: {} for state in np.flatnonzero(core.model.ended).tolist()}
    if heed_taxi and (masks := taxi_masks(env)) is not None:
        table = _only(table, dict(enumerate(map(np.flatnonzero, masks))))
    model = build(table, stated or start)  # a faulty table is refused before it is played
    if (env is core and is_stock(core)) or not _overrides(core, "reset"):
        return model
    listed = _entries(core.P)
    with trial_copy(env) as twin:
        trial = Trial(twin, name, table)
        start = trial.start(stated) if start is None else start
        if _overrides(core, "step"):
            trial.check_steps()
            trial.find_masks(dict(zip(model.states, build(table, start).start, strict=True)))
    if _entries(twin.unwrapped.P) != listed:
        raise ModelError(f"The transition table of {name} changes as it is played. {INSTEAD}")
    return build(_only(table, trial.allowed), start)


def make(name: str, /, **parameters: Any) -> "Env[Any, Any]":
    """`gymnasium.make`, with a wrong id or parameter as a `ModelError`."""
    gymnasium = require("gymnasium", "gym")
    try:
        with warnings.catch_warnings():  # an old version that cannot be made says so in its error
            warnings.filterwarnings("ignore", ".*is out of date")
            env: Env[Any, Any] = gymnasium.make(name, **parameters)
    except (gymnasium.error.Error, ImportError, KeyError, TypeError, ValueError) as error:
        cause = f"it does not know {error}." if isinstance(error, KeyError) else error
        raise ModelError(f"Gymnasium cannot make {name!r}: {cause}") from error
    return env


def _without_harmless_wrappers(env: Any) -> Any:
    """The environment, or the outermost wrapper that gives it masks. Others are refused."""
    if not isinstance(env, require("gymnasium", "gym").Env):
        raise ModelError(
            f"Expected a single Gymnasium environment or its id, not a {type(env).__name__}."
        )
    *wrappers, core = layers(env)
    for wrapper, method in product(wrappers, ("step", "reset")):
        author = next(kind for kind in type(wrapper).__mro__ if method in vars(kind))
        known = author.__name__ in _HARMLESS and author.__module__.startswith("gymnasium.")
        if not known or method in vars(wrapper):
            raise ModelError(
                f"The wrapper {type(wrapper).__name__} may change observations, actions or "
                f"rewards, and the transition table would not show it. {INSTEAD} "
                "For the problem without its wrappers, pass env.unwrapped."
            )
    return next((wrapper for wrapper in wrappers if hasattr(wrapper, METHOD)), core)


def _table(given: Any, name: str) -> Table:
    try:
        table = {_label(state): dict(_items(choices)) for state, choices in _items(given)}
    except TypeError:
        raise ModelError(f"{name} has no transition table, P. {INSTEAD}") from None
    if END in table:
        raise ModelError(f"{name} has a state {END!r}, the name kept for terminating.")
    if all(type(state) is int for state in table):
        return dict(sorted(table.items()))
    return table


def _items(nest: Any) -> Any:
    return nest.items() if isinstance(nest, Mapping) else enumerate(nest)


def _label(value: Any) -> Label:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    return tuple(value) if isinstance(value, list) else value


def _draft(table: Table) -> Draft:
    states = Labels([*table, END], "state")
    positions = {state: position for position, state in enumerate(table)}
    owners, actions, lengths, chances, successors, rewards = [], [], [], [], [], []
    for position, (state, choices) in enumerate(table.items()):
        for action, outcomes in choices.items():
            try:
                for chance, successor, reward, terminated in outcomes:
                    chances.append(chance)
                    successors.append(len(table) if terminated else positions[successor])
                    rewards.append(reward)
                lengths.append(len(outcomes))
            except KeyError:
                raise ModelError(
                    f"P[{state!r}][{action!r}] leads to {successor!r}, which has no entry in P."
                ) from None
            except (TypeError, ValueError):
                raise ModelError(
                    f"P[{state!r}][{action!r}] must be a list of "
                    "(probability, next_state, reward, terminated)."
                ) from None
            owners.append(position)
            actions.append(_label(action))
    labels, codes = encode(actions, "action")
    rows = Rows(offsets(lengths), np.array(successors, np.uint32), floats(chances, "probabilities"))
    payoffs = floats(rewards, "rewards")
    draft = Draft(states, labels, np.array(owners, np.uint32), codes, rows, payoffs, True)
    draft.if_empty = "To forbid the action, leave it out of P."
    return draft


def _stated_start(core: Any, name: str, table: Table) -> dict[Label, float] | None:
    if (stated := getattr(core, "initial_state_distrib", None)) is None:
        return None
    chances = floats(stated, "start probabilities").ravel().tolist()
    if len(chances) != len(table):
        raise ModelError(
            f"{name} has {len(table):,} states in P, but {len(chances):,} in initial_state_distrib."
        )
    return dict(zip(table, chances, strict=True))


def _only(table: Table, allowed: Mapping[Label, Any]) -> Table:
    return table | {state: {x: table[state][x] for x in kept} for state, kept in allowed.items()}


def _entries(given: Any) -> list[list[tuple[Any, ...]]]:
    return [list(map(tuple, pair)) for _, choices in _items(given) for _, pair in _items(choices)]


def _overrides(core: Any, method: str) -> bool:
    return getattr(type(core), method) is not getattr(require("gymnasium", "gym").Env, method)
