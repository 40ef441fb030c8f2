"""Policies and values in whatever form a user has them."""

from collections.abc import Callable, Iterable, Sequence
from copy import copy
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.linalg.rows import owners_of
from banach.models.build.assemble import pair_keys
from banach.models.build.boundary import Start, is_mapping, start_of
from banach.models.build.distributions import possible
from banach.models.build.faults import Faults, refuse_where
from banach.models.build.matrices import by_label, floats, is_pandas, is_sparse, numbers, rows_from
from banach.models.labels import END, Label, Labels, encode
from banach.models.mdp import MDP
from banach.models.policies import Policy, Rule, StagedPolicy, StochasticPolicy
from banach.models.policies.induced import normalised_shares
from banach.models.policies.partial import Gaps, checked

Coded: TypeAlias = tuple[Sequence[Label], NDArray[np.integer]]
"""A column of labels, as its distinct values and each entry's position among them."""


class Entries(NamedTuple):
    """One rule as it was given, whatever the form: a state and an action in each entry."""

    states: Indices
    names: Sequence[Label]
    """The distinct actions, as the user spelt them. None stands for no action."""
    codes: NDArray[np.integer]
    """Each entry's position in `names`."""
    chances: Floats | None = None
    """None if every action is sure."""
    repeats_add: bool = False
    """Whether the chances of an entry given twice add up, as in a sparse matrix."""


Build: TypeAlias = Callable[[Entries], Rule]


def as_policy(
    model: MDP, policy: Any, horizon: int | None = None, start: Start = None
) -> Rule | StagedPolicy:
    """Read a policy for this model from any of these:

    - a policy object, made for this model or another with the same labels;
    - a mapping or a function from each state to an action, or to `{action: probability}`;
    - a sequence of those in the order of `model.states`, or one action to take everywhere;
    - a matrix of probabilities, states x actions;
    - a DataFrame with columns state and action, and optionally probability and steps_left.

    It needs an action only where there is a choice, and where it may get to from the start,
    within the horizon if there is one.
    """
    own = isinstance(policy, Rule | StagedPolicy) and policy.model is model
    lazy = isinstance(policy, StagedPolicy) and isinstance(policy.rules, MappedRules)
    if own and lazy and policy.unspecified is None:
        return policy  # type: ignore[no-any-return] # a planner's rules are many, and have no gaps
    rule = policy if own else read(model, policy, partial(_stored_rule, model))
    return checked(rule, horizon, None if start is None else start_of(model.states, start))


def read(model: MDP, policy: Any, build: Build) -> Rule | StagedPolicy:
    """A policy in any form, with `build` making each of its rules. Its gaps are not checked."""
    if isinstance(policy, Rule | StagedPolicy):
        return _carried_over(model, policy, build)
    if is_pandas(policy, "DataFrame"):
        return _from_frame(model, policy, build)
    return build(_entries(model, policy))


def _entries(model: MDP, policy: Any) -> Entries:
    if is_sparse(policy):
        return _from_matrix(model, policy)
    if (items := _items(model, _without_end(policy), "policy", LookupError)) is not None:
        return _from_choices(*items)
    states = np.arange(len(model.states), dtype=np.uint32)
    if isinstance(policy, str | tuple) or not isinstance(policy, Iterable):
        if policy in model.actions:
            return Entries(states, [policy], np.zeros(len(states), np.uint8))
        if not isinstance(policy, tuple):
            raise ModelError(
                f"{_not_an_action(model, policy)} A policy is a mapping or function from states "
                "to actions, a sequence of actions, or a matrix of probabilities."
            )
    if getattr(policy, "ndim", 1) != 1:
        return _from_matrix(model, policy)
    choices = policy.tolist() if hasattr(policy, "tolist") else list(policy)
    first = next((choice for choice in choices if choice is not None), None)
    if isinstance(first, list | tuple | np.ndarray) and first not in model.actions:
        return _from_matrix(model, choices)
    if len(choices) != len(states):
        raise ModelError(
            f"The policy has {len(choices):,} entries, but the model has {len(states):,} "
            "states. Give one for each, in the order of `model.states`, or use a dictionary."
        )
    return _from_choices(states, choices)


def _without_end(policy: Any) -> Any:
    """A dictionary made from an environment's policy lists `END`, which the model may lack."""
    if is_mapping(policy) and END in policy and not hasattr(policy, "__missing__"):
        idle = policy[END] is None or (isinstance(policy[END], dict) and not policy[END])
        return {k: action for k, action in policy.items() if k != END} if idle else policy
    return policy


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


def _items(
    model: MDP, given: Any, what: str, forgiven: type[Exception] | tuple[()] = ()
) -> tuple[Indices, list[Any]] | None:
    """The state positions and entries of a mapping or function; None for anything else.

    Where a function raises a `forgiven` error, the entry is None.
    """
    if is_mapping(given):
        keys, entries = list(given.keys()), [entry for _, entry in given.items()]
        positions = _known_states(model, keys, what)
        if not hasattr(given, "__missing__"):
            return positions, entries
        given = copy(given).__getitem__  # a defaultdict answers for every state
    if not callable(given):
        return None
    live, entries = ~model.ended, []
    for state in compress(model.states, live.data):
        try:
            entries.append(given(state))
        except forgiven:
            entries.append(None)
    return np.flatnonzero(live).astype(np.uint32), entries


def matches(labels: Labels, names: Sequence[Label]) -> Indices:
    """The position of each name among the labels, or `NONE`."""
    if isinstance(names, Labels) and names == labels:
        return np.arange(len(names), dtype=np.uint32)
    found = map(labels.match, names)
    return np.fromiter((NONE if k is None else k for k in found), np.uint32, len(names))


def _known_states(
    model: MDP, names: Sequence[Label], what: str = "policy", needed: Mask | bool = True
) -> Indices:
    """Their positions. Those that are not `needed` may be unknown, and are then `NONE`."""
    positions = matches(model.states, names)
    refuse_where(
        (positions == NONE) & needed,
        lambda k: (
            f"State {names[k]!r}, in the {what}, is not in the model."
            f"{model.states.nearest(names[k])}"
        ),
    )
    return positions


class MappedRules(Sequence[Rule]):
    """Rules that are each made when asked for: a horizon can be very long."""

    def __init__(self, sources: Sequence[Any], make: Callable[[Any], Rule]) -> None:
        self._sources, self._make = sources, make
        self._last: tuple[Any, Rule] | None = None

    def __len__(self) -> int:
        return len(self._sources)

    def __getitem__(self, position: Any) -> Any:
        """Stages in a row that have one source give one rule."""
        source, last = self._sources[position], self._last
        if last is None or last[0] is not source:
            last = self._last = source, self._make(source)
        return last[1]


def converted(model: MDP, policy: StagedPolicy, convert: Callable[[Rule], Rule]) -> StagedPolicy:
    """A policy for `model`, made of another's rules."""
    rules = MappedRules(range(1, policy.horizon + 1), policy.at)
    return StagedPolicy(model, MappedRules(rules, convert), policy.same_from)


def _carried_over(model: MDP, policy: Rule | StagedPolicy, build: Build) -> Rule | StagedPolicy:
    """A policy for one model as the same policy for another."""
    source = policy.model
    states, actions = _labels_in(source, model)
    places = _known_states(model, states, needed=~source.ended)
    carry = partial(_carried_rule, places, actions, build)  # unlike a closure, it can be pickled
    return converted(model, policy, carry) if isinstance(policy, StagedPolicy) else carry(policy)


def _carried_rule(places: Indices, actions: Sequence[Label], build: Build, rule: Rule) -> Rule:
    if isinstance(rule, Policy):
        acting = np.flatnonzero(rule.acting())
        return build(Entries(places[acting], actions, rule.positions(acting)))
    pairs = np.flatnonzero(chances := rule.given_probabilities())
    states, taken = rule.model.pair_states()[pairs], rule.model.pair_actions[pairs]
    return build(Entries(places[states], actions, taken, chances[pairs]))


def _labels_in(source: MDP, model: MDP) -> tuple[Sequence[Label], Sequence[Label]]:
    """What the model calls the source's states and actions.

    A source that was made from `to_gymnasium(model)` has their positions, and one more state.
    """
    numbers = range(len(model.states))
    if not (
        len(source.states) == len(numbers) + 1
        and source.states == [*numbers, END]
        and all(action in range(len(model.actions)) for action in source.actions)
    ):
        return source.states, source.actions
    states, actions = [*model.states, END], [model.actions[k] for k in source.actions]
    by_label = all(k in model.states for k in numbers) and set(source.actions) <= set(model.actions)
    if by_label and (source.states != states or source.actions != actions):
        raise ModelError(
            "This policy comes from an environment, whose numbers may be the model's labels or "
            "their positions, and those differ. Learn on the model itself, or give a dictionary."
        )
    return states, actions


def _from_choices(states: Indices, choices: list[Any]) -> Entries:
    """Each state's choice is an action, or a mapping from actions to probabilities."""
    samples = (next(c for c in choices if type(c) is kind) for kind in set(map(type, choices)))
    mixed = {type(sample) for sample in samples if is_mapping(sample)}
    if not mixed:
        return Entries(states, *encode(choices, "action"))
    mixes = [c if type(c) in mixed else {c: 1.0} for c in choices]
    actions = encode([action for mix in mixes for action, _ in mix.items()], "action")
    chances = floats([p for mix in mixes for _, p in mix.items()], "policy's probabilities")
    return Entries(np.repeat(states, list(map(len, mixes))), *actions, chances)


def _from_matrix(model: MDP, given: Any) -> Entries:
    matrix = numbers(given, "policy's probabilities")
    shape = len(model.states), len(model.actions)
    if matrix.shape != shape:
        raise ModelError(
            f"The policy has shape {matrix.shape}. A matrix of probabilities must be "
            f"states x actions, {shape}, in the order of `model.states` and `model.actions`."
        )
    starts, columns, chances = rows_from(matrix)
    return Entries(owners_of(starts, np.uint32), model.actions, columns, chances, repeats_add=True)


def _from_frame(model: MDP, frame: Any, build: Build) -> Rule | StagedPolicy:
    if "action" not in frame.columns:
        if not all(name in model.actions for name in frame.columns):
            raise ModelError(
                "A policy table needs the columns state and action, or a column of probabilities "
                f"for each action; this has {list(frame.columns)}."
            )
        return build(_entries(model, frame.to_dict("index")))
    names = frame["state"] if "state" in frame.columns else frame.index
    actions = frame["action"].astype(object).where(frame["action"].notna(), None)
    chances, steps = (
        floats(frame[name], f"policy's {name} column") if name in frame.columns else None
        for name in ("probability", "steps_left")
    )
    states = encode(names.tolist(), "state")
    return from_columns(model, states, encode(actions.tolist(), "action"), chances, steps, build)


def from_columns(
    model: MDP,
    states: Coded,
    actions: Coded,
    chances: Floats | None,
    steps_left: Floats | None,
    build: Build | None = None,
) -> Rule | StagedPolicy:
    """The policy that the columns of a table describe. `as_policy` has yet to check its gaps."""
    acting = np.array([name is not None or None in model.actions for name in actions[0]], bool)
    needed = np.bincount(states[1][acting[actions[1]]], minlength=len(states[0])) > 0
    positions = _known_states(model, states[0], needed=needed)[states[1]]

    def rule_of(rows: NDArray[np.intp]) -> Rule:
        rows = rows[positions[rows] != NONE]
        shares = None if chances is None else chances[rows]
        entries = Entries(positions[rows], actions[0], actions[1][rows], shares)
        return build(entries) if build else _stored_rule(model, entries)

    if steps_left is None:
        return rule_of(np.arange(len(positions)))
    order = np.argsort(steps_left, kind="stable")
    stages, firsts = np.unique(steps_left[order], return_index=True)
    if not len(stages) or (stages != np.arange(1, len(stages) + 1)).any():
        found = Labels([f"{stage:g}" for stage in stages[:21]], "stage")
        raise ModelError(f"steps_left must take every value from 1 to the horizon, not {found}.")
    rules = []
    for stage, rows in enumerate(np.split(order, firsts[1:]), start=1):
        try:
            rules.append(rule_of(rows))
        except ModelError as error:
            raise ModelError(f"With {stage} steps left: {error}") from None
    return StagedPolicy(model, rules)


def _find_pairs(model: MDP, states: Indices, actions: Indices) -> Indices:
    """The position of each pair, or NONE where the action is not allowed."""
    known = pair_keys(model.dynamics.pair_states(), model.pair_actions)
    order, wanted = np.argsort(known, kind="stable"), pair_keys(states, actions)
    nearest = order[np.minimum(np.searchsorted(known[order], wanted), len(known) - 1)]
    return np.where(known[nearest] == wanted, nearest, NONE).astype(np.uint32)


def refuse_repeated_states(model: MDP, states: Indices) -> None:
    refuse_where(
        np.bincount(states) > 1,
        lambda state: (
            f"The policy gives state {model.states[state]!r} more than once. "
            "To mix actions, give their probabilities."
        ),
    )


def _stored_rule(model: MDP, entries: Entries) -> Rule:
    """A state with no entry, or with one that cannot be followed, is left without an action."""
    states, names, codes, chances, repeats_add = entries
    choices, found = np.diff(model.first_pair), matches(model.actions, names)
    blank = np.array([name is None for name in names], bool) & (found == NONE)
    counted = (choices[states] > 0) & ~blank[codes]
    if chances is not None:
        counted &= possible(chances)
    states, codes = states[counted], codes[counted]
    weights = np.ones(len(states)) if chances is None else chances[counted]
    pairs = _find_pairs(model, states, found[codes])
    invalid = (pairs == NONE) | np.isnan(weights)
    unlisted = np.bincount(states, minlength=len(choices)) == 0
    omitted = unlisted & (choices > 1)
    omitted[states[invalid]] = True
    kept = ~omitted[states]
    takes_first = omitted | (unlisted & (choices == 1))  # as a stand-in, or for want of a choice

    rule: Rule
    if chances is None:
        refuse_repeated_states(model, states)
        chosen = np.where(takes_first, model.first_pair[:-1], np.uint32(NONE))
        chosen[states[kept]] = pairs[kept]
        rule = Policy(model, chosen)
    else:
        twice = "The policy gives state {!r} and action {!r} twice."
        if not repeats_add:
            refuse_where(np.bincount(pairs[kept]) > 1, lambda k: twice.format(*model.pairs[k]))
        shares = np.bincount(pairs[kept], weights[kept], model.n_pairs).astype(np.float64)
        shares[model.first_pair[:-1][takes_first]] = 1.0
        rule = StochasticPolicy(model, normalised_shares(model, shares))
    if omitted.any():
        given = Labels(names, "action").take(codes[invalid])
        rule.gaps = Gaps(omitted, states[invalid], given, weights[invalid])
    return rule
