"""The grammar of Cassandra's .pomdp and .mdp files. Line breaks mean nothing in it.

What the format cannot say, our writer puts in comments that begin `# banach:`.
"""

import math
import re
from bisect import bisect
from contextlib import suppress
from typing import Any, NoReturn

import numpy as np

from banach.errors import ModelError
from banach.formats.cassandra.statements import ANY, IDENTITY, RESET, Statements
from banach.kernels.arrays import Floats
from banach.models.labels import Labels, named, suggestion
from banach.models.objectives import stated_discount

MAX_LABELS = 10_000_000
MAX_PAIRS = 20_000_000

HEADERS = ("discount", "values", "states", "actions", "observations")
KEYWORDS = frozenset((*HEADERS, "start", "T", "O", "R", "#terminal", "#unavailable"))
_END = ""
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_SENSES = {"reward": False, "rewards": False, "cost": True, "costs": True}
_NOTE = re.compile(r"\s*# banach: (?=(start|terminal|unavailable):)")
_LEXEME = re.compile(
    r"[+-]?[0-9]+\.?[0-9]*(?:[eE][+-]?[0-9]+)?(?![0-9.])|[A-Za-z][\w-]*|[*:]|[+-](?!\S)|\S+"
)


class _GrammarError(ModelError):
    line = 0


def parse(text: str) -> "Parser":
    """Words are parted by spaces, which allows any names; or else as the reference scanner does.

    That needs no spaces, as in `*-5`, and allows them after a sign.
    """
    faults = []
    for scanning in (False, True):
        try:
            return Parser(text, scanning)
        except _GrammarError as fault:
            faults.append(fault)
    raise ModelError(str(max(faults, key=lambda fault: fault.line)))


def _index(position: int) -> int | slice:
    return slice(None) if position == ANY else position


class Parser:
    """Reads the whole text on construction, and keeps what it said."""

    def __init__(self, text: str, scanning: bool) -> None:
        self._tokens: list[str] = []
        self._line_ends: list[int] = []
        for line in re.split(r"\r\n?|\n", text):
            said, noted, _ = line.partition("#")
            if noted and (note := _NOTE.match(line)):
                said = line[note.end() :] if note[1] == "start" else f"#{line[note.end() :]}"
            if scanning:
                self._scan(said.replace(":", " : "))
            else:
                self._tokens += said.replace(":", " : ").split()
            self._line_ends.append(len(self._tokens))
        self._tokens += [_END, _END]
        self._at = 0
        self.start: Floats | None = None
        self.start_token = 0
        if "\ufffd" in text and "\ufffd" in "".join(self._tokens):
            self.fail(
                'This is not text in UTF-8. Name its encoding, as in encoding="cp1250".',
                next(k for k, token in enumerate(self._tokens) if "\ufffd" in token),
            )

        headers, start_at = self._headers()
        self.discount: float | None = headers.get("discount")
        self.minimize: bool = headers.get("values", False)
        self.states: Labels = headers["states"]
        self.actions: Labels = headers["actions"]
        self.observations: Labels | None = headers.get("observations")
        self._known: dict[str, dict[str, int]] = {
            labels.kind: {"*": ANY} for labels in headers.values() if isinstance(labels, Labels)
        }
        moves = [self.actions, self.states, self.states]
        seen = [] if self.observations is None else [self.observations]
        self._axes = {"T": moves, "O": [*moves[:2], *seen], "R": [*moves, *seen]}
        self.tables = {name: Statements(*map(len, axes)) for name, axes in self._axes.items()}
        self.terminal = np.zeros(len(self.states), bool)
        self.unavailable = np.zeros((len(self.actions), len(self.states)), bool)
        if start_at is not None:
            body, self._at = self._at, start_at
            self._start()
            if self._tokens[self._at] not in (*KEYWORDS, _END):
                self._expected("T, O or R after the start")
            self._at = body
        self._body()

    def _scan(self, text: str) -> None:
        for lexeme in _LEXEME.findall(text):
            if self._tokens[-1:] in (["+"], ["-"]) and lexeme[0].isdigit():
                self._tokens[-1] += lexeme
            else:
                self._tokens.append(lexeme)

    def line(self, token: int) -> int:
        return bisect(self._line_ends, min(token, len(self._tokens) - 3)) + 1

    def fail(self, message: str, token: int | None = None) -> NoReturn:
        line = self.line(self._at if token is None else token)
        fault = _GrammarError(f"Line {line}: {message}")
        fault.line = line
        raise fault

    def _expected(self, what: str, hint: str = "") -> NoReturn:
        found = self._tokens[self._at]
        shown = "the end of the file" if found == _END else repr(found[:40])
        self.fail(f"Expected {what}, but found {shown}.{hint}")

    def _take(self, word: str) -> bool:
        found = self._tokens[self._at] == word
        self._at += found
        return found

    def _colon(self) -> None:
        if not self._take(":"):
            self._expected(f"a colon after {self._tokens[self._at - 1]!r}")

    def _list(self) -> list[str]:
        """The tokens up to the next keyword."""
        begin = self._at
        while (token := self._tokens[self._at]) != _END and token not in KEYWORDS:
            self._at += 1
        return self._tokens[begin : self._at]

    def _headers(self) -> tuple[dict[str, Any], int | None]:
        headers: dict[str, Any] = {}
        start_at, sized_at = None, 0
        while (word := self._tokens[self._at]) in (*HEADERS, "start"):
            if word == "start":
                if start_at is not None:
                    self.fail("`start` is given twice.")
                start_at, self._at = self._at, self._at + 1
                self._list()
                continue
            self._at += 1
            self._colon()
            if word == "discount":
                headers[word] = self._discount()
            elif word == "values":
                if self._tokens[self._at] not in _SENSES:
                    self._expected("`reward` or `cost`")
                headers[word], self._at = _SENSES[self._tokens[self._at]], self._at + 1
            else:
                sized_at, headers[word] = self._at, self._labels(word[:-1], headers.get(word))
        if word not in KEYWORDS and word != _END:
            self._expected("a header such as `states:`, or T, O or R", suggestion(word, HEADERS))
        for word in ("states", "actions"):
            if word not in headers:
                self._expected(f"the header `{word}:`")
        n_states, n_actions = len(headers["states"]), len(headers["actions"])
        cells = n_states**2 * n_actions * len(headers.get("observations", [0]))
        if n_states * n_actions > MAX_PAIRS or cells >= 2**62:
            self.fail(
                f"The header claims {n_states:,} states and {n_actions:,} actions. The limits are "
                f"{MAX_PAIRS:,} pairs of them, and 4e18 places for a reward.",
                sized_at,
            )
        return headers, start_at

    def _discount(self) -> float:
        number = self._number("the discount")
        try:
            return stated_discount(number)
        except ModelError as error:
            self.fail(str(error), self._at - 1)

    def _labels(self, kind: str, earlier: Labels | None) -> Labels:
        """As in the reference, a later count replaces a count, and later names add to names."""
        begin, given = self._at, self._count_or_names(kind)
        if earlier is None or given == earlier:
            return given
        was_count, is_count = (labels == range(len(labels)) for labels in (earlier, given))
        if is_count and (was_count or len(given) == len(earlier)):
            return given if was_count else earlier
        if was_count or is_count or any(name in earlier for name in given):
            self.fail(f"`{kind}s` is given twice, and the two disagree.", begin)
        return Labels([*earlier, *given], kind)

    def _count_or_names(self, kind: str) -> Labels:
        begin, names = self._at, self._list()
        if ":" in names:
            self._at = begin + max(names.index(":") - 1, 0)
            self._expected(f"a name, a header, or T, O or R after the {kind}s")
        keyword, after = self._tokens[self._at : self._at + 2]
        if keyword != _END and after not in (":", "include", "exclude"):
            self.fail(
                f"`{keyword}` is a keyword, so it needs a colon after it, and cannot be the name "
                f"of one of the {kind}s."
            )
        if len(names) == 1 and names[0].isascii() and names[0].isdigit():
            if len(names[0]) > 30 or not 1 <= int(names[0]) <= MAX_LABELS:
                claimed = f"The header claims {names[0][:30]} {kind}s."
                self.fail(f"{claimed} There can be from 1 to {MAX_LABELS:,}.", begin)
            return Labels(range(int(names[0])), kind)
        for k, name in enumerate(names or ["*"]):
            if name.endswith((",", ";")):
                self.fail(f"Part the {kind}s with spaces alone: found {name[:40]!r}.", begin + k)
            miswritten = len(names) == 1 and _NUMBER.search(name) and not name[0].isalpha()
            if name == "*" or _NUMBER.fullmatch(name) or miswritten:  # as in `states: 1,000`
                self._at = begin + k
                self._expected(f"a count of the {kind}s or their names, which begin with a letter")
        try:
            return named(names, None, kind)
        except ModelError as error:
            self.fail(str(error), begin)

    def _number(self, what: str) -> float:
        token = self._tokens[self._at]
        if not _NUMBER.fullmatch(token):
            self._expected(what)
        if not math.isfinite(number := float(token)):
            self.fail(f"{token[:40]} is too large for float64.")
        self._at += 1
        return number

    def _numbers(self, count: int, owner: int) -> Floats:
        begin = self._at
        tokens = self._tokens[begin : begin + count]
        with suppress(ValueError):
            numbers = np.fromiter(map(float, tokens), float, len(tokens))
            if np.isfinite(numbers).all() and "_" not in "".join(tokens):
                self._at += count
                return numbers
        whose = f"that the `{self._tokens[owner]}` on line {self.line(owner)} needs"
        while True:
            self._number(f"number {self._at - begin + 1:,} of the {count:,} {whose}")

    def _position(self, labels: Labels) -> int:
        token, known = self._tokens[self._at], self._known[labels.kind]
        if token not in known:
            if token in (":", _END) or token in KEYWORDS:
                self._expected(f"the name or number of one of the {labels.kind}s, or *")
            if token.isascii() and token.isdigit():
                if len(token) > 30 or int(token) >= len(labels):
                    span = f"They are numbered from 0 to {len(labels) - 1}."
                    self.fail(f"There is no {labels.kind} {token[:30]}. {span}")
                known[token] = int(token)
            elif (position := labels.find(token)) is None:
                self.fail(labels.unknown(token[:200]))
            else:
                known[token] = position
        self._at += 1
        return known[token]

    def _start(self) -> None:
        self.start_token, self._at, count = self._at, self._at + 1, len(self.states)
        exclude = self._take("exclude")
        listed = exclude or self._take("include")
        self._colon()
        begin, items = self._at, self._list()
        self._at = begin
        if not items:
            self._expected("a state, `uniform` or a probability for each state")
        if not listed and self._take("uniform"):
            return
        index = len(items) == 1 and items[0].isdigit() and (count > 1 or items[0] == "0")
        if not listed and not index and _NUMBER.fullmatch(items[0]):
            self.start = self._numbers(count, self.start_token)
            return
        chosen = np.zeros(count, bool)
        for _ in items:
            chosen[_index(self._position(self.states))] = True
        if not (chosen := chosen ^ exclude).any():
            self.fail("The start leaves out every state.", self.start_token)
        self.start = chosen / chosen.sum()

    def _body(self) -> None:
        while (word := self._tokens[self._at]) != _END:
            if word in self.tables:
                self._statement(word)
            elif word == "start" and self.start is None:
                self._start()
            elif word in ("#terminal", "#unavailable"):
                self._note(word)
            elif word in KEYWORDS:
                self.fail(f"`{word}` must come once, before the first T, O or R.")
            else:
                extra = " The statement before it has too many numbers."
                self._expected("T, O or R", extra if _NUMBER.fullmatch(word) else "")

    def _note(self, word: str) -> None:
        self._at += 2
        if word == "#terminal":
            self.terminal[_index(self._position(self.states))] = True
        else:
            action = _index(self._position(self.actions))
            self._colon()
            self.unavailable[action, _index(self._position(self.states))] = True

    def _statement(self, word: str) -> None:
        tokens, begin, axes, table = self._tokens, self._at, self._axes[word], self.tables[word]
        if word == "O" and self.observations is None:
            self.fail("There are O statements, so the header needs `observations:`.")
        self._at += 1
        self._colon()
        cell = [self._position(axes[0])]
        while len(cell) < len(axes) and tokens[self._at] == ":":
            self._at += 1
            cell.append(self._position(axes[len(cell)]))
        rest = table.shape[len(cell) :]
        if not rest:
            if self._take(":") and word == "R" and len(axes) == 3 and self._take("*"):
                self._take(":")  # an MDP's rewards, written with a field for the observation
            table.write(cell, self._number("a reward" if word == "R" else "a probability"), begin)
            return
        whole = [*cell, *[ANY] * len(rest)]
        if word != "R" and self._take("uniform"):
            table.write(whole, 1 / rest[-1], begin)
        elif word != "R" and table.shape[1] == rest[-1] and self._take("identity"):
            table.write(whole, IDENTITY, begin)
        elif word == "T" and self._take("reset"):
            table.write(whole, RESET, begin)
        else:
            before = self._at - 1
            table.write_block(cell, self._numbers(math.prod(rest), begin), before)
