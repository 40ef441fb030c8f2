"""Recognising a table's header by the names that people give its columns."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from banach.errors import ModelError
from banach.models.labels import suggestion

_TIME_UNITS = "ms s sec secs seconds min mins minutes h hr hrs hours d days weeks months years"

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
    "terminated": "terminal terminals is_terminal is_terminated terminates termination "
    "terminations terminateds ended game_over absorbing",
    "done": "dones is_done episode_done done_flag",
    "truncated": "truncation truncations truncateds trunc truncs is_truncated was_truncated "
    "timeout timeouts is_timeout timed_out time_limit time_limit_reached TimeLimit.truncated "
    "info.truncated info.TimeLimit.truncated infos.TimeLimit.truncated",
    "start_probability": "start_prob initial_probability",
    "observation": "obs observations",
    "count": "counts occurrences frequency freq",
    "duration": "durations sojourn sojourn_time holding_time mean_duration expected_duration "
    + " ".join(f"duration_{unit}" for unit in _TIME_UNITS.split()),
    "rate": "rates transition_rate",
    "period": "periods",
    "probability_low": "probability_lower probability_min prob_low p_low p_min",
    "probability_high": "probability_upper probability_max prob_high p_high p_max",
}
"""Each column's other names. Case, spaces, punctuation and a unit in brackets do not count."""

NUMERIC = frozenset(
    {"probability", "reward", "cost", "steps_left"}
    | {"start_probability", "discount_factor", "expected_reward"}
)

UNSUPPORTED = ("duration", "rate", "period", "probability_low", "probability_high")
"""Columns that would change what a table of transitions means, and that no model can hold."""

BY_PAIR, BY_OUTCOME = "pair:", "outcome:"
"""Before its name, the header of a model's named data."""

HEADER_WITHIN = 100
"""How many rows are searched for the header."""


@lru_cache(maxsize=1024)
def _key(name: str) -> str:
    text = re.sub(r"(?<=\w)\s*[(\[].*[)\]]\s*$", "", name.casefold())
    return re.sub(r"[^\w']|_", "", re.sub("[\u2019\u2032]", "'", text))


_KEYS = {role: {_key(name) for name in names.split()} for role, names in NAMES.items()}


class WrongHeader(ModelError):
    """The table lacks a column, so it may be of another kind."""


@dataclass(frozen=True)
class Layout:
    """The columns that a reader wants."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    renamed: Mapping[str, Any] = field(default_factory=dict)
    """The user's own header for some of them, or None to say that no column stands for one."""
    aliases: Mapping[str, Any] = field(default_factory=dict)
    """Headers that serve where a column's own name is absent."""
    foreign: tuple[str, ...] = ()
    """Columns of another kind of table. A workbook's sheet that has them all is the last choice."""
    inspected: tuple[str, ...] = ()
    """Columns that are read only to tell what kind of table it is."""
    refused: tuple[str, ...] = ()
    """Columns that can be neither used nor ignored."""
    prefixes: tuple[str, ...] = ()
    """A header that begins with one of these, and no space, is wanted too, under its own name."""

    def __post_init__(self) -> None:
        for given in (self.renamed, self.aliases):
            if not isinstance(given, Mapping):
                raise ModelError(
                    "`columns` must map our names to your headers, as in {'state': 'condition'}; "
                    f"not {given!r}."
                )
        for role, name in self.renamed.items():
            if role not in self.roles and (name is not None or role not in {*NAMES, *NUMERIC}):
                raise WrongHeader(
                    f"No column stands for {role!r}. Pair one of "
                    f"{', '.join(self.required + self.optional)} with your own header, "
                    "in that order."
                )

    @property
    def roles(self) -> tuple[str, ...]:
        return self.required + self.optional + self.inspected + self.refused

    def _candidates(self, header: Sequence[Any]) -> dict[str, list[int]]:
        keys = [_key(name) if len(name) < 200 else "" for name in map(str, header)]
        taken = {_key(str(name)) for name in self.renamed.values() if name is not None}
        found = {}
        for role in self.roles:
            if role in self.renamed:
                ranks = [] if self.renamed[role] is None else [{_key(str(self.renamed[role]))}]
            else:
                ranks = [{_key(role)} - taken, {_key(str(self.aliases.get(role) or role))} - taken]
                ranks.append(_KEYS.get(role, set()) - taken)
            for names in ranks:
                if positions := [k for k, key in enumerate(keys) if key in names]:
                    found[role] = positions
                    break
        for k, name in enumerate(header):
            if str(name).startswith(self.prefixes) and ": " not in name:
                found.setdefault(name, []).append(k)
        return found

    def missing(self, header: Sequence[Any]) -> list[str]:
        found = self._candidates(header)
        named = [role for role, name in self.renamed.items() if name is not None]
        return [role for role in dict.fromkeys([*self.required, *named]) if role not in found]

    def locate(self, header: Sequence[Any], source: str) -> dict[str, int]:
        """The position of each wanted column that the header has."""
        if self.missing(header):
            raise self.not_found([header], source)
        found = self._candidates(header)
        self._refuse_unsupported(header, source)
        for role, positions in found.items():
            if len(positions) > 1:
                first, second = (header[k] for k in positions[:2])
                raise ModelError(
                    f"In {source}, both {first!r} and {second!r} could be the {role} column. "
                    f"Rename or remove one.{renaming(role)}"
                )
        return {role: positions[0] for role, positions in found.items()}

    def _refuse_unsupported(self, header: Sequence[Any], source: str) -> None:
        found = self._candidates(header)
        if role := next((role for role in self.refused if role in found), None):
            raise ModelError(
                f"The column {header[found[role][0]]!r} in {source} would change what the rows "
                f"mean, and a model cannot have a {role} yet. If it plays no part, remove it, or "
                f"{ignoring(role)}."
            )

    def not_found(self, rows: Iterable[Sequence[Any]], source: str) -> ModelError:
        """The error for when none of these rows is a header; it speaks of the most likely one."""
        filled = [names for row in rows if (names := [x for x in row if x not in ("", None)])]
        if not filled:
            return ModelError(f"There is nothing in {source}: it is empty.")
        header = min(filled, key=lambda row: (len(self.missing(row)), len(row) < 2))
        if len(self.missing(header)) < len(self.required):  # a rate may stand for the probability
            self._refuse_unsupported(header, source)
        role = self.missing(header)[0]
        used = {k for positions in self._candidates(header).values() for k in positions}
        wanted = self.renamed.get(role) or role
        hint = suggestion(wanted, (name for k, name in enumerate(header) if k not in used))
        remedy = renaming(role) if "next_state" in self.required and wanted == role else ""
        return WrongHeader(
            f"There is no {wanted!r} column in {source}, which has {listing(header)}.{hint} "
            f"The table needs a header row that names {', '.join(self.required)}.{remedy}"
        )


def renaming(role: str) -> str:
    return f' For another header, pass columns={{"{role}": "HEADER"}} or --set {role}=HEADER.'


def ignoring(role: str) -> str:
    return f'pass columns={{"{role}": None}} or --set {role}='


def is_name_for(role: str, header: object) -> bool:
    return _key(str(header)) in _KEYS[role] | {_key(role)}


def listing(header: Sequence[Any]) -> str:
    shown = ", ".join(repr(str(name)[:40]) for name in header[:12])
    return shown + (", ..." if len(header) > 12 else "")
