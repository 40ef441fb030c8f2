"""From the MODEL argument and its options to a model."""

import ast
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import banach
from banach.cli import options
from banach.cli.kinds import MODELS, Kind, in_words, kind_of, require_kind
from banach.cli.script import is_script, read_variable
from banach.errors import ModelError
from banach.formats.registry import format_of, is_table

if TYPE_CHECKING:
    from banach.models.labels import Labels

_GYMNASIUM_ID = re.compile(r"([\w.]+:)?([\w-]+/)?[\w.-]+-v\d+")
# Left as text, "false" would count as true.
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}


@dataclass(frozen=True)
class Source:
    """The MODEL argument, with the options that change it."""

    name: options.Model
    start: options.Start = None
    minimize: options.Minimize = False
    terminal: options.Terminal = None
    settings: options.Settings = None

    def load(self, *kinds: Kind) -> Any:
        """What it describes, if that is of one of these kinds."""
        from banach.models.build.modify import restate

        path = Path(self.name)
        changes: dict[str, Any] = {"minimize": self.minimize, "terminal": self.terminal}
        changes = {name: value for name, value in changes.items() if value}
        parameters = parse_settings(self.settings or [])
        if path.is_dir() or not path.exists():
            found = _by_name(self.name, parameters)
        elif parameters and not is_table(path):
            raise ModelError(
                f"--set is for tables, named problems and environments, and not for {self.name}."
            )
        elif is_script(path):
            found = read_variable(path, "model")
        else:  # a table may not be valid until its terminal states are known
            takes_settings = (known := format_of(path)) is not None and known.options
            reading = table_settings(self.settings) if takes_settings else {}
            found, changes = banach.load(path, **changes, **reading), {}
        require_kind(found, self.name, kinds)
        if not (changes or self.start):
            return found
        kind = kind_of(found)
        if kind not in MODELS and (changes or kind is not Kind.CHAIN):
            flag, what = next(iter(changes), "start"), in_words(found)
            raise ModelError(f"--{flag} is for a decision process, and {self.name} gives {what}.")
        if self.start:
            changes["start"] = parse_start(found.states, self.start)
        if kind is Kind.CHAIN:
            return banach.MarkovChain(found, **changes)
        return restate(found, **changes)

    def load_experience(self, *kinds: Kind) -> Any:
        """Something to take steps in, or one of these other kinds. It need not have a table."""
        try:
            return self.load(*MODELS, *kinds, Kind.OTHER)
        except ModelError:
            changed = self.start or self.minimize or self.terminal
            if changed or Path(self.name).exists() or not _GYMNASIUM_ID.fullmatch(self.name):
                raise
        return load_environment(self.name, self.settings)


def load_environment(name: str, settings: list[str] | None) -> Any:
    from banach.formats.gymnasium import make

    if Path(name).is_file() or name.replace("-", "_") in dir(banach.problems):
        return Source(name, settings=settings).load(*MODELS)
    # From a bare id, a learner can make the environment's own vector form, which is faster.
    return make(name, **parse_settings(settings)) if settings else name


def _by_name(source: str, parameters: dict[str, Any]) -> "banach.MDP":
    from banach.models.labels import suggestion

    name, problems = source.replace("-", "_"), dir(banach.problems)
    if name in problems:
        build: Callable[..., banach.MDP] = getattr(banach.problems, name)
        known = inspect.signature(build).parameters
        if (stray := next((key for key in parameters if key not in known), None)) is not None:
            raise ModelError(f"{name} has no parameter {stray!r}. It has {', '.join(known)}.")
        return build(**parameters)
    if _GYMNASIUM_ID.fullmatch(source):
        from banach.formats.gymnasium import from_gymnasium, make

        return from_gymnasium(make(source, **parameters))
    if Path(source).is_dir():
        raise ModelError(f"{source} is a folder. Name a file in it.")
    if Path(source).suffix:
        raise ModelError(f"There is no file {source}.")
    hint = suggestion(name, problems) or (
        " `banach problems` lists the names. A Gymnasium id ends in its version, as in Taxi-v4."
    )
    raise ModelError(f"There is no file or problem named {source!r}.{hint}")


def parse_settings(settings: list[str]) -> dict[str, Any]:
    """The parameters of a problem. An encoding is not one: it is for a policy's table."""
    return {name: _literal(text) for name, text in _split(settings).items() if name != "encoding"}


def table_settings(settings: list[str] | None) -> dict[str, Any]:
    """How to read a table: its sheet, its encoding, and the header of any column."""
    columns = {name: text or None for name, text in _split(settings or []).items()}
    return {name: columns.pop(name, None) for name in ("sheet", "encoding")} | {"columns": columns}


def _split(settings: list[str]) -> dict[str, str]:
    parameters = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise ModelError(f"--set takes NAME=VALUE, not {setting!r}.")
        parameters[name.strip().replace("-", "_")] = value
    return parameters


def _literal(text: str) -> Any:
    """A fraction or a Python literal, or else the text itself."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if "..." in text and "'" not in text and '"' not in text:  # a map, not Python's Ellipsis
        return text
    try:
        return float(Fraction(text)) if re.fullmatch(r"-?\d+/\d+", text) else ast.literal_eval(text)
    except (ValueError, TypeError, SyntaxError, ArithmeticError):
        return text


def parse_start(states: "Labels", given: list[str]) -> dict[str, float]:
    """The chance of each state named by `--start STATE[=P]`."""
    if all(states.match(item) is not None or "=" not in item for item in given):
        return dict.fromkeys(given, 1 / len(set(given)))
    chances: dict[str, float] = {}
    for item in given:
        state, _, chance = item.rpartition("=")
        try:
            chances[state] = chances.get(state, 0) + float(Fraction(chance))
        except (ValueError, ZeroDivisionError, OverflowError):
            state = ""
        if not state or states.match(state) is None:
            raise ModelError(
                f"--start {item}: expected a state, or STATE=PROBABILITY for every state given."
                + states.nearest(state or item)
            )
    return chances
