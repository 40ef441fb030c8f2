"""Models from Gymnasium environments that publish their transition table as `P`."""

import copy
import math
import warnings
from collections.abc import Mapping
from pickle import PicklingError
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from banach.errors import ModelError
from banach.extras import require
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.boundary import Start, Terminal, terminal_mask
from banach.models.build.distributions import offsets
from banach.models.build.matrices import floats
from banach.models.labels import Label, Labels, encode
from banach.models.mdp import MDP

if TYPE_CHECKING:
    from gymnasium import Env

Table: TypeAlias = dict[Label, dict[Label, Any]]
"""For each observation and action, a list of (probability, next, reward, terminated)."""

END = "end"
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
_TRIAL_EPISODES, _TRIAL_STEPS = 100, 50
_INSTEAD = "Record its steps, and build a model from them with banach.from_logs."


def from_gymnasium(
    env: "Env[Any, Any] | str",
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
) -> MDP:
    """Build the exact model of an environment, or refuse if its table does not describe it.

    The states are the environment's own observations, and then "end". A time limit is no part of
    the model: solve with `FiniteHorizon` to respect one.

    Args:
        env: An environment, or its id.
        start: A state, or a mapping to probabilities. Default: the environment's own.
        minimize: Whether the rewards are costs.
        terminal: More terminal states, or a predicate on observations.
    """
    core = _unwrapped(make(env) if isinstance(env, str) else env)
    table = _table(core)
    draft = _draft(table)
    if start is None:
        start = _start(core, table)
    ended = terminal_mask(Labels(table, "state"), terminal, draft.faults)
    ended |= [not choices for choices in table.values()]
    if isinstance(getattr(core, "model", None), MDP) and type(core).__module__.startswith(
        "banach."
    ):
        ended |= core.model.ended
    model = assemble(draft, start=start, minimize=minimize, terminal=np.append(ended, True))
    _check_steps(core, table)
    return model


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


def _unwrapped(env: Any) -> Any:
    gymnasium = require("gymnasium", "gym")
    while isinstance(env, gymnasium.Wrapper):
        for method in ("step", "reset"):
            author = next(kind for kind in type(env).__mro__ if method in vars(kind))
            if author.__name__ not in _HARMLESS or not _is_gymnasiums(author):
                raise ModelError(
                    f"The wrapper {type(env).__name__} may change observations, actions or "
                    f"rewards, and the transition table would not show it. {_INSTEAD} "
                    "For the problem without its wrappers, pass env.unwrapped."
                )
        env = env.env
    if not isinstance(env, gymnasium.Env):
        raise ModelError(
            f"Expected a single Gymnasium environment or its id, not a {type(env).__name__}."
        )
    return env


def _is_gymnasiums(kind: type) -> bool:
    return kind.__module__.startswith("gymnasium.")


def _name(core: Any) -> str:
    return str(core.spec.id if core.spec else type(core).__name__)


def _table(core: Any) -> Table:
    def items(nest: Any) -> Any:
        return nest.items() if isinstance(nest, Mapping) else enumerate(nest)

    if getattr(core, "fickle_passenger", False) and getattr(core, "fickle_probability", 1):
        raise ModelError(
            f"The transition table of {_name(core)} leaves out the fickle passenger. {_INSTEAD}"
        )
    try:
        table = {_label(state): dict(items(choices)) for state, choices in items(core.P)}
    except (AttributeError, TypeError):
        raise ModelError(f"{_name(core)} has no transition table, P. {_INSTEAD}") from None
    if END in table:
        raise ModelError(f"{_name(core)} has a state {END!r}, the name kept for terminating.")
    if all(type(state) is int for state in table):
        return dict(sorted(table.items()))
    return table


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


def _start(core: Any, table: Table) -> Start:
    """The stated distribution; else the one state that `reset` keeps returning."""
    stated = getattr(core, "initial_state_distrib", None)
    if stated is not None:
        chances = floats(stated, "start probabilities").ravel()
        if len(chances) != len(table):
            raise ModelError(
                f"{_name(core)} has {len(table):,} states in P, "
                f"but {len(chances):,} in initial_state_distrib."
            )
        return np.append(chances, 0.0)
    if not _overrides(core, "reset"):
        return None
    trial = _spare(core)
    seen = trial and {_label(trial.reset(seed=seed)[0]) for seed in range(10 * _TRIAL_EPISODES)}
    if not seen or len(seen) > 1:
        raise ModelError(
            f"{_name(core)} does not state where it starts, in initial_state_distrib. "
            "Give the state or the probabilities with start=."
        )
    return {seen.pop(): 1.0}


def _overrides(core: Any, method: str) -> bool:
    return getattr(type(core), method) is not getattr(require("gymnasium", "gym").Env, method)


def _spare(core: Any) -> Any:
    """A copy to try out, leaving the user's episode and random state alone. None if it can't."""
    try:
        trial = copy.deepcopy(core, {id(core.P): core.P})
    except (TypeError, PicklingError):  # it holds a window or a connection
        return None
    trial.render_mode = None
    return trial


def _check_steps(core: Any, table: Table) -> None:
    """Play a home-made environment at random, looking for a step that its table lacks."""
    playable = _overrides(core, "reset") and _overrides(core, "step")
    if _is_gymnasiums(type(core)) or not playable or (trial := _spare(core)) is None:
        return
    rng = np.random.default_rng(0)
    for seed in range(_TRIAL_EPISODES):
        state = _label(trial.reset(seed=seed)[0])
        if state not in table:
            raise ModelError(f"{_name(core)} starts at {state!r}, which is not in P. {_INSTEAD}")
        for draw in rng.random(_TRIAL_STEPS).tolist():
            if not (choices := list(table[state])):
                break
            action = choices[int(draw * len(choices))]
            after, reward, terminated, truncated, _ = trial.step(action)
            after = _label(after)
            if not any(
                chance > 0
                and bool(ends) == bool(terminated)
                and (ends or successor == after)
                and math.isclose(paid, reward, rel_tol=1e-6)  # it may pass through float32
                for chance, successor, paid, ends in table[state][action]
            ):
                raise ModelError(
                    f"The transition table of {_name(core)} does not describe it: action "
                    f"{action!r} in state {state!r} gave state {after!r}, reward {reward} and "
                    f"terminated={terminated}, which P does not list. {_INSTEAD}"
                )
            if terminated or truncated:
                break
            state = after
