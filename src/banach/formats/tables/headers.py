"""Recognising a table's header by the names that people give its columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from banach.errors import ModelError
from banach.models.labels import suggestion

NAMES = {
    "state": "s from from_state state_from current_state current source origin idstatefrom "
    "state_id obs observation states",
    "action": "a act decision choice idaction action_id actions",
    "next_state": "sp s' s_next next_s s_prime s2 state' state_next next to to_state state_to "
    "new_state successor destination target idstateto next_state_id next_obs next_observation "
    "next_states next_observations",
    "probability": "p prob pr proba chance likelihood probabilities probs transition_probability",
    "reward": "r rew rewards payoff profit",
    "cost": "costs",
    "terminated": "done dones is_done terminal terminals is_terminal is_terminated terminates "
    "termination terminations ended game_over absorbing",
    "start_probability": "start_prob initial_probability",
    "steps_left": "",
    "observation": "obs observations",
    "node": "",
    "next_node": "",
    "count": "counts occurrences frequency freq",
}
"""Each column's other names. Case, spaces, punctuation and a unit in brackets do not count."""

NUMERIC = frozenset({"probability", "reward", "cost", "start_probability", "steps_left"})


def _key(name: object) -> str:
    text = re.sub(r"(?<=\w)\s*[(\[].*[)\]]\s*$", "", str(name).casefold())
    return re.sub(r"[^\w']|_", "", re.sub("[\u2019\u2032]", "'", text))


_KEYS = {role: {_key(name) for name in names.split()} for role, names in NAMES.items()}


@dataclass(frozen=True)
class Layout:
    """The columns that a reader wants."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    renamed: Mapping[str, Any] = field(default_factory=dict)
    """The user's own header for some of them."""
    aliases: Mapping[str, Any] = field(default_factory=dict)
    """Headers that serve where a column's own name is absent."""
    foreign: tuple[str, ...] = ()
    """Columns of another kind of table. A workbook's sheet that has them all is the last choice."""

    def __post_init__(self) -> None:
        if not isinstance(self.renamed, Mapping):
            raise ModelError(
                "`columns` must map our names to your headers, as in {'state': 'condition'}; "
                f"not {self.renamed!r}."
            )
        for role in self.renamed:
            if role not in self.roles:
                raise ModelError(
                    f"No column stands for {role!r}. Pair one of {', '.join(self.roles)} with your "
                    "own header, in that order."
                )

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional

    def _candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        keys = [_key(name) if len(str(name)) < 200 else "" for name in header]
        taken = {_key(name) for name in self.renamed.values()}
        found = {}
        for role in self.roles:
            if role in self.renamed:
                ranks = [{_key(self.renamed[role])}]
            else:
                ranks = [{_key(role)} - taken, {_key(self.aliases.get(role, role))} - taken]
                ranks.append(_KEYS[role] - taken)
            for names in ranks:
                if positions := [k for k, key in enumerate(keys) if key in names]:
                    found[role] = positions
                    break
        return found

    def missing(self, header: Sequence[Any]) -> list[str]:
        found = self._candidates(header)
        return [
            role for role in dict.fromkeys([*self.required, *self.renamed]) if role not in found
        ]

    def locate(self, header: Sequence[Any], source: str) -> dict[str, int]:
        """The position of each wanted column that the header has."""
        if self.missing(header):
            raise self.not_found([header], source)
        found = self._candidates(header)
        for role, positions in found.items():
            if len(positions) > 1:
                first, second = (header[k] for k in positions[:2])
                raise ModelError(
                    f"In {source}, both {first!r} and {second!r} could be the {role} column. "
                    "Rename or remove one."
                )
        return {role: positions[0] for role, positions in found.items()}

    def not_found(self, rows: Iterable[Sequence[Any]], source: str) -> ModelError:
        """The error for when none of these rows is a header; it speaks of the most likely one."""
        filled = [names for row in rows if (names := [x for x in row if x not in ("", None)])]
        if not filled:
            return ModelError(f"There is nothing in {source}: it is empty.")
        header = min(filled, key=lambda row: (len(self.missing(row)), len(row) < 2))
        role = self.missing(header)[0]
        used = {k for positions in self._candidates(header).values() for k in positions}
        wanted = self.renamed.get(role, role)
        hint = suggestion(wanted, (name for k, name in enumerate(header) if k not in used))
        remedy = renaming(role) * ("next_state" in self.required and role not in self.renamed)
        return ModelError(
            f"There is no {wanted!r} column in {source}, which has {listing(header)}.{hint} "
            f"The table needs a header row that names {', '.join(self.required)}.{remedy}"
        )


def renaming(role: str) -> str:
    return f' For another header, pass columns={{"{role}": "HEADER"}} or --set {role}=HEADER.'


def listing(header: Sequence[Any]) -> str:
    shown = ", ".join(repr(str(name)[:40]) for name in header[:12])
    return shown + (", ..." if len(header) > 12 else "")
