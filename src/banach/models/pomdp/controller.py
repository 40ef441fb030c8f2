"""Policies for a POMDP that keep a finite memory: controllers, and memoryless rules."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Integers, Mask
from banach.linalg.rows import Rows, owners_of
from banach.models.build.boundary import is_mapping
from banach.models.build.distributions import Wording, distributions, offsets
from banach.models.build.matrices import floats
from banach.models.labels import Label, Labels, named
from banach.models.numbers import read_only
from banach.models.policies import Policy, StagedPolicy, StochasticPolicy
from banach.models.policies.base import NotByState
from banach.models.pomdp.model import POMDP, require_pomdp

if TYPE_CHECKING:
    import pandas as pd


class Controller(NotByState):
    """A policy graph: each node takes an action, and the observation picks the next node.

    Args:
        model: The POMDP.
        actions: For each node, an action or `{action: probability}`: a mapping, or a list.
        successors: For each node, `{observation: next node}`, or a list in the order of
            `model.observations`. An observation that cannot happen there may be left out.
        start: The first node. By default, the first one given.
    """

    model: POMDP
    nodes: Labels
    first: int
    """The position of the node to begin in."""
    choices: Rows
    """Nodes x actions."""
    keys: Integers
    """`node * len(observations) + observation` for each link, ascending."""
    targets: Integers

    def __init__(self, model: POMDP, actions: Any, successors: Any, start: Label = None) -> None:
        model, chosen = require_pomdp(model), _entries(actions, "actions")
        if not chosen:
            raise ModelError("A controller needs at least one node.")
        nodes = named(chosen, None, "node")
        first = 0 if start is None else nodes.index(start)
        mixes = [dict(c.items()) if is_mapping(c) else {_label(c): 1.0} for c in chosen.values()]
        columns = [_position(model.actions, action) for mix in mixes for action in mix]
        chances = floats([p for mix in mixes for p in mix.values()], "actions' probabilities")
        rows = Rows(offsets([len(mix) for mix in mixes]), np.array(columns, np.uint32), chances)
        choices = distributions(rows, model.actions, Wording(lambda k: f"node {nodes[k]!r}"))
        links: dict[int, int] = {}
        for node, onward in _entries(successors, "successors").items():
            row, by_label = nodes.index(node) * len(model.observations), is_mapping(onward)
            listed = _entries(onward, f"successors of node {node!r}")
            if not by_label and len(listed) != len(model.observations):
                raise ModelError(
                    f"Node {node!r} has {len(listed)} successors, but there are "
                    f"{len(model.observations)} observations."
                )
            for seen, target in listed.items():
                column = _position(model.observations, seen) if by_label else seen
                links[row + column] = nodes.index(target)
        keys = np.array(sorted(links), np.int64)
        targets = np.array([links[key] for key in keys.tolist()], np.int64)
        vars(self).update(vars(self.of_arrays(model, nodes, first, choices, keys, targets)))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Controller cannot be changed. Build another.")

    @classmethod
    def of_arrays(
        cls,
        model: POMDP,
        nodes: Labels,
        first: int,
        choices: Rows,
        keys: Integers,
        targets: Integers,
    ) -> "Controller":
        """A controller from parts that are already checked."""
        made = cls.__new__(cls)
        for array in (*choices, keys, targets):
            read_only(array)
        vars(made).update(model=model, nodes=nodes, first=first)
        vars(made).update(choices=choices, keys=keys, targets=targets)
        return made

    def from_start(self, kept: Mask) -> "Controller":
        """Only these nodes, which lead to no others, and the start first among them."""
        order = np.flatnonzero(kept)
        order = np.append(self.first, order[order != self.first])
        numbers, width = np.zeros(len(kept), np.int64), len(self.model.observations)
        numbers[order] = np.arange(len(order))
        used = kept[self.keys // width]
        keys = numbers[self.keys[used] // width] * width + self.keys[used] % width
        nodes = Labels(self.nodes.take(order).tolist(), "node")
        choices = Rows(*map(np.array, self.choices)).take(order.astype(np.uint32))
        links = np.sort(keys), numbers[self.targets[used]][np.argsort(keys)]
        return self.of_arrays(self.model, nodes, 0, choices, *links)

    @property
    def graph(self) -> "Controller":
        """Itself, so that any policy for a POMDP can be asked for its graph."""
        return self

    @property
    def start(self) -> Label:
        """The node to begin in."""
        return self.nodes[self.first]

    def action(self, node: Label) -> Any:
        """The node's action, or `{action: probability}` if it mixes them."""
        return self._action(self.nodes.index(node))

    def _action(self, position: int) -> Any:
        starts, columns, chances = self.choices
        span = slice(*starts[position : position + 2].tolist())
        names = [self.model.actions[k] for k in columns[span].tolist()]
        return (
            names[0] if len(names) == 1 else dict(zip(names, chances[span].tolist(), strict=True))
        )

    def next(self, node: Label, observation: Label) -> Label:
        """The node to go to."""
        at, seen = self.nodes.index(node), self.model.observations.index(observation)
        return self.nodes[int(self.follow(np.array([at]), np.array([seen]), False)[0])]

    def follow(self, nodes: Any, observations: Any, excused: Any) -> Integers:
        """`next` for positions. Where a missing link is `excused`, the node stays as it is."""
        wanted = nodes.astype(np.int64) * len(self.model.observations) + observations
        near = np.searchsorted(self.keys, wanted)
        linked = near < len(self.keys)
        linked[linked] = self.keys[near[linked]] == wanted[linked]
        if not (fine := linked | excused).all():
            k = int(fine.argmin())
            raise ModelError(
                f"The policy does not say what to do after observation "
                f"{self.model.observations[observations[k]]!r} in node {self.nodes[nodes[k]]!r}."
            )
        onward: Integers = nodes.astype(np.int64)
        onward[linked] = self.targets[near[linked]]
        return onward

    def as_rule(self) -> dict[Label, Any]:
        """The action after each observation, and after None, if it remembers nothing else."""
        sights = self.model.observations.take(self.keys % len(self.model.observations)).tolist()
        nodes = {None: self.first} | dict(zip(sights, self.targets.tolist(), strict=True))
        if [nodes[sight] for sight in sights] != self.targets.tolist():
            raise ModelError(
                "This controller has memory, and a table knows only the last observation. "
                "Price it with `evaluate`."
            )
        return {sight: self._action(node) for sight, node in nodes.items()}

    def to_frame(self) -> "pd.DataFrame":
        """A row per link: node, action, observation, next_node. The start's rows come first.

        A node without links has one row. If actions are mixed there is a probability column too.
        """
        import pandas as pd

        sources, seen = np.divmod(self.keys, len(self.model.observations))
        links = pd.DataFrame(
            {
                "at": sources,
                "observation": pd.Series(self.model.observations.take(seen), dtype=object),
                "next_node": pd.Series(self.nodes.take(self.targets), dtype=object),
            }
        )
        owners = owners_of(self.choices.starts)
        columns = {"at": owners, "node": self.nodes.take(owners)}
        columns["action"] = self.model.actions.take(self.choices.columns)
        if len(owners) > len(self.nodes):
            columns["probability"] = self.choices.weights
        frame = pd.DataFrame(columns).merge(links, on="at", how="left")
        frame = frame.iloc[np.argsort(frame["at"].to_numpy() != self.first, kind="stable")]
        return frame.drop(columns="at").reset_index(drop=True)

    def __repr__(self) -> str:
        return f"Controller({len(self.nodes):,} nodes, first action {self._action(self.first)!r})"


def _entries(given: Any, what: str) -> dict[Any, Any]:
    if is_mapping(given):
        return dict(given.items())
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ModelError(f"The {what} must be a mapping or a list, not {given!r}.")
    return dict(enumerate(given.tolist() if hasattr(given, "tolist") else given))


def _label(given: Any) -> Label:
    return tuple(given) if isinstance(given, list | np.ndarray) else given


def _position(labels: Labels, label: Label) -> int:
    position = labels.match(label)
    return labels.index(label) if position is None else position


def as_controller(model: POMDP, policy: Any) -> Controller:
    """A controller for this model, from another, from one action, or from a memoryless rule.

    The rule maps the last observation to an action or to `{action: probability}`. Before the first
    observation it is asked about None.
    """
    if isinstance(policy, Controller):
        check_alike(model, policy.model, "actions", "observations")
        return Controller.of_arrays(
            model, policy.nodes, policy.first, policy.choices, policy.keys, policy.targets
        )
    if isinstance(policy, StagedPolicy):
        return _staged_controller(model, policy)
    if isinstance(policy, Policy | StochasticPolicy):
        policy = _rule(policy)
    seen, rule = model.observations, policy
    if is_mapping(policy):
        rule = {key if key is None else seen[_position(seen, key)]: x for key, x in policy.items()}
        if None not in rule:
            raise ModelError(
                "The first action comes before any observation. Give it under the key None, "
                f"as in {{None: {model.actions[0]!r}, {seen[0]!r}: ...}}."
            )
    elif callable(policy):
        rule = {key: policy(key) for key in (None, *seen)}
    elif policy in model.actions:
        return Controller(model, [policy], [[0] * len(seen)])
    elif hasattr(policy, "parameters"):
        raise ModelError(
            "A learner's agent acts on the belief and has no finite graph, so it cannot be priced "
            "exactly. Estimate its value with banach.simulate."
        )
    else:
        raise ModelError(
            f"{model.actions.unknown(policy)} A policy for a POMDP is one action, a mapping or "
            "function from observations to actions, a banach.Controller, or a solution's policy."
        )
    made = Controller(model, rule, {})
    known = np.array([k for k, label in enumerate(seen) if label in rule], np.int64)
    keys = np.add.outer(np.arange(len(rule)) * len(seen), known).ravel()
    targets = np.tile(np.array([made.nodes.index(seen[k]) for k in known], np.int64), len(rule))
    return made.of_arrays(model, made.nodes, made.nodes.index(None), made.choices, keys, targets)


def _rule(table: Policy | StochasticPolicy) -> dict[Label, Any]:
    """A learner's table has a row for the end too."""
    return {key: action for key, action in table.items() if action not in (None, {})}


def _staged_controller(model: POMDP, policy: StagedPolicy) -> Controller:
    """A node for each step and last observation."""
    if None not in policy.model.states:
        raise ModelError("This policy goes by the state, which a POMDP hides.")
    stages = [_rule(policy.at(left)) for left in range(policy.horizon, 0, -1)]
    actions = {(step, key): x for step, rule in enumerate(stages) for key, x in rule.items()}
    onward = [
        {key: (step, key) for key in rule if key is not None} for step, rule in enumerate(stages)
    ]
    successors = {node: onward[node[0] + 1] for node in actions if node[0] + 1 < len(stages)}
    return Controller(model, actions, successors, (0, None))


def check_alike(model: POMDP, other: POMDP, *kinds: str) -> None:
    for kind in kinds:
        if getattr(model, kind) != getattr(other, kind):
            raise ModelError(
                f"The policy is for a model whose {kind} are {getattr(other, kind)}, "
                f"and this one's are {getattr(model, kind)}."
            )
