"""Policies and values in whatever form a user has them."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices
from banach.linalg.rows import owners_of
from banach.models.build.assemble import pair_keys
from banach.models.build.boundary import is_mapping
from banach.models.build.faults import Faults
from banach.models.build.matrices import by_label, floats, is_pandas, is_sparse, numbers, rows_from
from banach.models.labels import Label, Labels, encode
from banach.models.mdp import MDP
from banach.models.policies.induced import normalised_shares
from banach.models.policies.policy import Policy, StagedPolicy, StochasticPolicy

Rule: TypeAlias = Policy | StochasticPolicy
Coded: TypeAlias = tuple[Sequence[Label], NDArray[np.integer]]
"""A column of labels, as its distinct values and each entry's position among them."""


def as_policy(model: MDP, policy: Any) -> Policy | StochasticPolicy | StagedPolicy:
    """Read a policy for this model from any of these:

    - a policy object, made for this model or another with the same labels;
    - a mapping or a function from each state to an action, or to `{action: probability}`;
    - a sequence of those in the order of `model.states`, or one action to take everywhere;
    - a matrix of probabilities, states x actions;
    - a DataFrame with columns state and action, and optionally probability and steps_left.

    Terminal states are ignored, and a state with only one action may be left out.
    """
    if isinstance(policy, Policy | StochasticPolicy | StagedPolicy):
        if policy.model is model:
            return policy
        if isinstance(policy, StagedPolicy):
            return converted(model, policy, partial(_carry, model))
        return _carry(model, policy)
    if is_pandas(policy, "DataFrame"):
        return _from_frame(model, policy)
    if is_sparse(policy):
        return _from_matrix(model, policy)
    if (items := _items(model, policy)) is not None:
        return _from_items(model, *items)
    if isinstance(policy, str) or not isinstance(policy, Iterable):
        if policy in model.actions:
            return as_policy(model, [policy] * len(model.states))
        raise ModelError(
            f"{_not_an_action(model, policy)} A policy is a mapping or function from states to "
            "actions, a sequence of actions, or a matrix of probabilities."
        )
    if getattr(policy, "ndim", 1) != 1:
        return _from_matrix(model, policy)
    choices = policy.tolist() if hasattr(policy, "tolist") else list(policy)
    first = next((choice for choice in choices if choice is not None), None)
    if isinstance(first, list | tuple | np.ndarray) and first not in model.actions:
        return _from_matrix(model, choices)
    if len(choices) != len(model.states):
        raise ModelError(
            f"The policy has {len(choices):,} entries, but the model has {len(model.states):,} "
            "states. Give one for each, in the order of `model.states`, or use a dictionary."
        )
    return _from_items(model, np.arange(len(choices), dtype=np.uint32), choices)


def _not_an_action(model: MDP, given: object) -> str:
    if not type(given).__module__.startswith("banach."):
        return model.actions.unknown(given)
    hint = " Pass its `policy`." if hasattr(given, "policy") else ""
    return f"This {type(given).__name__} is not a policy for an MDP.{hint}"


def as_values(model: MDP, values: Any, what: str, default: float | None = None) -> Floats:
    """A fresh array with a number per state, from an array, a mapping or a function.

    `what` names them in errors: "final values". A state that a mapping leaves out gets `default`,
    or 0 if it is terminal. A function is not called on terminal states.
    """
    count, values = len(model.states), by_label(values, model.states)
    if (items := _items(model, values, what)) is None:
        result = floats(values, what)
        if result.shape not in ((), (count,), (count, 1)):
            raise ModelError(
                f"The {what} have shape {result.shape}, but the model has {count:,} states. "
                "Give one for each, in the order of `model.states`, or use a dictionary."
            )
        result = result.ravel() if result.ndim else np.full(count, result)
    else:
        positions, given = items[0], floats(items[1], what)
        if given.ndim != 1:
            raise ModelError(f"The {what} must be one number for each state.")
        times, ended = np.bincount(positions, minlength=count), model.ended
        faults = Faults()
        faults.add_where(times > 1, lambda s: f"The {what} give state {model.states[s]!r} twice.")
        if default is None:
            faults.add_where(
                (times == 0) & ~ended, lambda s: f"The {what} leave out state {model.states[s]!r}."
            )
        faults.refuse()
        result = np.where(ended, 0.0, default or 0.0)
        result[positions] = given
    if (wrong := np.isnan(result)).any():
        state = model.states[int(wrong.argmax())]
        raise ModelError(f"The {what} have NaN or None for state {state!r}. Give a number.")
    return result


def _items(model: MDP, given: Any, what: str = "policy") -> tuple[Indices, list[Any]] | None:
    """The state positions and entries of a mapping or function; None for anything else."""
    if is_mapping(given):
        keys, entries = list(given.keys()), [entry for _, entry in given.items()]
        positions = known_states(model, keys, what)
        if not hasattr(given, "__missing__"):
            return positions, entries
        given = copy(given).__getitem__  # a defaultdict answers for every state
    if not callable(given):
        return None
    live = np.flatnonzero(~model.ended).astype(np.uint32)
    return live, [given(state) for state in model.states.take(live).tolist()]


def _matches(labels: Labels, names: Sequence[Label]) -> Indices:
    if isinstance(names, Labels) and names == labels:
        return np.arange(len(names), dtype=np.uint32)
    found = map(labels.match, names)
    return np.fromiter((NONE if k is None else k for k in found), np.uint32, len(names))


def known_states(model: MDP, names: Sequence[Label], what: str = "policy") -> Indices:
    positions, faults = _matches(model.states, names), Faults()
    faults.add_where(
        positions == NONE,
        lambda k: (
            f"State {names[k]!r}, in the {what}, is not in the model."
            f"{model.states.nearest(names[k])}"
        ),
    )
    faults.refuse()
    return positions


class MappedRules(Sequence[Rule]):
    """Rules that are each made when asked for: a horizon can be very long."""

    def __init__(self, sources: Sequence[Any], make: Callable[[Any], Rule]) -> None:
        self._sources, self._make = sources, make

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, position: Any) -> Any:
        return self._make(self._sources[position])


def converted(model: MDP, policy: StagedPolicy, convert: Callable[[Rule], Rule]) -> StagedPolicy:
    """A policy for `model`, made of another's rules."""
    rules = MappedRules(range(1, policy.horizon + 1), policy.at)
    return StagedPolicy(model, MappedRules(rules, convert), policy.same_from)


def _carry(model: MDP, rule: Rule) -> Rule:
    source, chances = rule.model, rule.pair_probabilities()
    pairs = np.flatnonzero(chances)
    states = known_states(model, source.states)[source.dynamics.pair_states()[pairs]]
    actions = source.actions, source.pair_actions[pairs]
    return _rule(model, states, actions, None if isinstance(rule, Policy) else chances[pairs])


def _from_items(model: MDP, states: Indices, choices: list[Any]) -> Rule:
    samples = dict(zip(map(type, choices), choices, strict=True))
    mixed = {kind for kind, sample in samples.items() if is_mapping(sample)}
    if not mixed:
        return _rule(model, states, encode(choices, "action"), None)
    mixes = [dict(c.items()) if type(c) in mixed else {c: 1.0} for c in choices]
    actions = encode([action for mix in mixes for action in mix], "action")
    chances = floats([p for mix in mixes for p in mix.values()], "policy's probabilities")
    return _rule(model, np.repeat(states, [len(mix) for mix in mixes]), actions, chances)


def _from_matrix(model: MDP, given: Any) -> Rule:
    matrix, shape = (
        numbers(given, "policy's probabilities"),
        (len(model.states), len(model.actions)),
    )
    if matrix.shape != shape:
        raise ModelError(
            f"The policy has shape {matrix.shape}. A matrix of probabilities must be "
            f"states x actions, {shape}, in the order of `model.states` and `model.actions`."
        )
    starts, columns, chances = rows_from(matrix)
    states = owners_of(starts, np.uint32)
    return _rule(model, states, (model.actions, columns), chances, repeats_add=True)


def _from_frame(model: MDP, frame: Any) -> Rule | StagedPolicy:
    if "action" not in frame.columns:
        if not all(name in model.actions for name in frame.columns):
            raise ModelError(
                "A policy table needs the columns state and action, or a column of probabilities "
                f"for each action; this has {list(frame.columns)}."
            )
        return as_policy(model, frame.to_dict("index"))
    names = frame["state"] if "state" in frame.columns else frame.index
    actions = frame["action"].astype(object).where(frame["action"].notna(), None)
    chances, steps = (
        floats(frame[name], f"policy's {name} column") if name in frame.columns else None
        for name in ("probability", "steps_left")
    )
    states = encode(names.tolist(), "state")
    return from_columns(model, states, encode(actions.tolist(), "action"), chances, steps)


def from_columns(
    model: MDP, states: Coded, actions: Coded, chances: Floats | None, steps_left: Floats | None
) -> Rule | StagedPolicy:
    """The policy that the columns of a table describe."""
    positions = known_states(model, states[0])[states[1]]
    if steps_left is None:
        return _rule(model, positions, actions, chances)
    order = np.argsort(steps_left, kind="stable")
    stages, firsts = np.unique(steps_left[order], return_index=True)
    if not len(stages) or (stages != np.arange(1, len(stages) + 1)).any():
        found = Labels([f"{stage:g}" for stage in stages[:21]], "stage")
        raise ModelError(f"steps_left must take every value from 1 to the horizon, not {found}.")
    rules = []
    for stage, rows in enumerate(np.split(order, firsts[1:]), start=1):
        shares = None if chances is None else chances[rows]
        try:
            rules.append(_rule(model, positions[rows], (actions[0], actions[1][rows]), shares))
        except ModelError as error:
            raise ModelError(f"With {stage} steps left: {error}") from None
    return StagedPolicy(model, rules)


def _find_pairs(model: MDP, states: Indices, actions: Indices) -> Indices:
    """The position of each pair, or NONE where the action is not allowed."""
    known = pair_keys(model.dynamics.pair_states(), model.pair_actions)
    order, wanted = np.argsort(known, kind="stable"), pair_keys(states, actions)
    nearest = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
    return np.where(known[nearest] == wanted, nearest, NONE).astype(np.uint32)


def _rule(
    model: MDP, states: Indices, actions: Coded, chances: Floats | None, repeats_add: bool = False
) -> Rule:
    """The rule that takes each action in its state, surely or with the chance given."""
    (names, codes), first_pair = actions, model.dynamics.first_pair
    choices, found = np.diff(first_pair), _matches(model.actions, names)
    blank = np.array([name is None for name in names], bool) & (found == NONE)
    counted = (choices[states] > 0) & ~blank[codes]
    listed = np.bincount(states[counted], minlength=len(choices)) > 0
    if chances is not None:
        counted &= chances != 0
    states, codes = states[counted], codes[counted]
    pairs, faults = _find_pairs(model, states, found[codes]), Faults()

    def options(state: Label) -> str:
        return f"Choose from {Labels(model.actions_at(state), 'action')}."

    def refused(k: int) -> str:
        state, action = model.states[states[k]], names[codes[k]]
        return (
            f"The policy takes action {action!r} in state {state!r}, where it is not allowed. "
            f"{options(state)}"
        )

    faults.add_where(pairs == NONE, refused)
    faults.add_where(
        ~listed & (choices > 1),
        lambda s: (
            f"The policy has no action for state {model.states[s]!r}. " + options(model.states[s])
        ),
    )
    faults.refuse()
    forced = np.flatnonzero(~listed & (choices == 1))
    if chances is None:
        faults.add_where(
            np.bincount(states) > 1,
            lambda s: (
                f"The policy gives state {model.states[s]!r} more than once. "
                "To mix actions, give their probabilities."
            ),
        )
        faults.refuse()
        chosen = np.full(len(choices), NONE, np.uint32)
        chosen[states], chosen[forced] = pairs, first_pair[forced]
        return Policy(model, chosen)
    if not repeats_add:
        faults.add_where(
            np.bincount(pairs) > 1,
            lambda pair: "The policy gives state {!r} and action {!r} twice.".format(
                *model.pairs[pair]
            ),
        )
        faults.refuse()
    shares = np.bincount(pairs, chances[counted], len(model.pair_actions)).astype(np.float64)
    shares[first_pair[forced]] = 1.0
    return StochasticPolicy(model, normalised_shares(model, shares))
