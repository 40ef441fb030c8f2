"""Models from Cassandra's .pomdp and .mdp files."""

import codecs
import gzip
import zlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from banach.errors import ModelError
from banach.formats.cassandra.parser import Parser, parse
from banach.formats.cassandra.statements import MAX_ENTRIES, TooLarge
from banach.kernels.arrays import Floats, Integers
from banach.linalg.rows import Rows
from banach.models.build.assemble import Draft, assemble
from banach.models.build.distributions import Wording, check_rows, tidy_rows
from banach.models.build.faults import Faults
from banach.models.build.matrices import rows_from
from banach.models.mdp import MDP
from banach.models.pomdp.emissions import check_emissions, joint, with_payoffs
from banach.models.pomdp.model import POMDP

MAX_UNPACKED = 1 << 30


def read_cassandra(path: Path, encoding: str | None = None) -> MDP | POMDP:
    """A POMDP if the file declares observations, and otherwise an MDP."""
    try:
        data = _unpacked(path) if path.suffix.lower() == ".gz" else path.read_bytes()
        marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode(encoding or ("utf-16" if marked else "utf-8"), "replace")
    except (LookupError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ModelError(f"{path.name} cannot be read ({error}).") from None
    return from_text(text.removeprefix("\ufeff"))


def _unpacked(path: Path) -> bytes:
    with gzip.open(path) as file:
        if len(data := file.read(MAX_UNPACKED + 1)) > MAX_UNPACKED:
            raise ModelError(f"{path.name} holds over 1 GB of text. Unpack it first.")
    return data


def from_text(text: str) -> MDP | POMDP:
    file, faults = parse(text), Faults()
    states, actions, observations = file.states, file.actions, file.observations
    n_states, start = len(states), _start(file)
    rows, tokens = _rows(file, "T", start)
    taken, sources = np.divmod(np.arange(rows.height, dtype=np.uint32), np.uint32(n_states))
    cell = [np.repeat(x, np.diff(rows.starts)) for x in (taken, sources)] + [rows.columns]
    if observations is not None:
        emissions, seen_at = _rows(file, "O", start)
        idle = np.diff(emissions.starts) == 0
        idle[cell[0] * n_states + rows.columns] = False
        place = _place(file, seen_at)
        flags = check_emissions(states, actions, observations, emissions, idle, faults, place)
        cell.append(np.zeros_like(rows.columns))
    rewards = file.tables["R"].values(*cell)
    draft = Draft(states, actions, sources, taken, rows, rewards, by_outcome=True, faults=faults)
    draft.place, draft.if_empty = _place(file, tokens), "Give a T statement for it."
    draft.unavailable, ended = file.unavailable.ravel(), file.terminal
    if (restless := ended[cell[1]] & ((cell[1] != cell[2]) | (rewards != 0))).any():
        state = states[cell[1][restless.argmax()]]
        raise ModelError(f"A `# banach:` comment calls {state!r} terminal, but it moves or pays.")
    given = None if file.start is None else start
    mdp = assemble(draft, start=given, minimize=file.minimize, terminal=ended)
    mdp = replace(mdp, discount=file.discount)
    if observations is None:
        return mdp
    emissions, payoffs = tidy_rows(emissions, flags).merged, None
    if file.tables["R"].names(3):
        cases = joint(mdp, emissions)
        sources, taken = mdp.dynamics.pair_states()[cases.pairs], mdp.pair_actions[cases.pairs]
        paid = file.tables["R"].values(taken, sources, cases.successors, cases.observations)
        mdp, payoffs = with_payoffs(mdp, cases, paid)
    return POMDP.of_rows(mdp, observations, emissions, payoffs)


def _start(file: Parser) -> Floats:
    if file.start is None:
        return np.full(len(file.states), 1 / len(file.states))
    row, faults = rows_from(file.start), Faults()
    place = f" (line {file.line(file.start_token)})"
    check_rows(row, file.states, Wording(lambda _: "the start", place=lambda *_: place), faults)
    faults.refuse()
    start = np.zeros(len(file.states))
    start[row.columns] = row.weights
    return start


def _rows(file: Parser, name: str, start: Floats) -> tuple[Rows, Integers]:
    try:
        return file.tables[name].rows(start)
    except TooLarge as large:
        count, token = large.args
        file.fail(f"This makes {count:,} entries of {name}. The limit is {MAX_ENTRIES:,}.", token)


def _place(file: Parser, tokens: Integers) -> Callable[[int, int], str]:
    def place(begin: int, end: int) -> str:
        if begin == end:
            return ""
        first, last = (file.line(int(f(tokens[begin:end]))) for f in (np.min, np.max))
        return f" (line {first})" if first == last else f" (lines {first} to {last})"

    return place
