"""From the MODEL argument and its options to a model."""

import ast
import inspect
import re
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import banach
from banach.cli.script import read_variable
from banach.errors import ModelError

if TYPE_CHECKING:
    from banach.models.labels import Labels
    from banach.models.mdp import MDP

_GYMNASIUM_ID = re.compile(r"([\w.]+:)?([\w-]+/)?[\w.-]+-v\d+")
# Left as text, "false" would count as true.
_WORDS = {"true": True, "yes": True, "false": False, "no": False, "none": None}


def load_model(
    source: str,
    start: list[str] | None = None,
    minimize: bool = False,
    terminal: list[str] | None = None,
    settings: list[str] | None = None,
) -> "MDP":
    """The decision process that the arguments describe."""
    return _as_model(load_source(source, start, minimize, terminal, settings), source)


def load_problem(
    source: str,
    start: list[str] | None = None,
    minimize: bool = False,
    terminal: list[str] | None = None,
    settings: list[str] | None = None,
) -> Any:
    """Like `load_model`, for a command that takes a POMDP too."""
    return _as_problem(load_source(source, start, minimize, terminal, settings), source)


def load_source(
    source: str,
    start: list[str] | None = None,
    minimize: bool = False,
    terminal: list[str] | None = None,
    settings: list[str] | None = None,
) -> Any:
    """Like `load_model`, for a command that also takes other things, such as a chain."""
    from banach.models.pomdp import restated

    path = Path(source)
    changes: dict[str, Any] = {"minimize": minimize, "terminal": terminal}
    changes = {name: value for name, value in changes.items() if value}
    if path.is_dir() or not path.exists():
        found = _by_name(source, _parameters(settings or []))
    elif settings:
        raise ModelError(f"--set is for named problems and environments, and {source} is a file.")
    elif path.suffix.lower() == ".py":
        found = read_variable(path, "model")
    else:  # a table may not be valid until its terminal states are known
        found, changes = banach.load(path, **changes), {}
    if start:
        changes["start"] = parse_start(_as_problem(found, source).states, start)
    return restated(_as_problem(found, source), **changes) if changes else found


def load_experience(
    source: str,
    start: list[str] | None,
    minimize: bool,
    terminal: list[str] | None,
    settings: list[str] | None,
) -> Any:
    """Like `load_source`, but a Gymnasium environment without a table is given as it is."""
    try:
        return load_source(source, start, minimize, terminal, settings)
    except ModelError:
        if start or minimize or terminal or Path(source).exists():
            raise
        if not _GYMNASIUM_ID.fullmatch(source):
            raise
    return load_environment(source, settings)


def load_environment(name: str, settings: list[str] | None) -> Any:
    from banach.formats.gymnasium import make

    # From a bare id, a learner can make the environment's own vector form, which is faster.
    return make(name, **_parameters(settings)) if settings else name


def _as_problem(found: Any, source: str) -> Any:
    return found if isinstance(found, banach.POMDP) else _as_model(found, source)


def _as_model(found: Any, source: str) -> "MDP":
    from banach.models.mdp import MDP

    if isinstance(found, banach.POMDP):
        raise ModelError(f"{source} is a POMDP, and this command needs the state in view.")
    if not isinstance(found, MDP):
        raise ModelError(
            f"{source} gives an object of type {type(found).__name__}, not a decision process. "
            "Build one with a function such as banach.from_function or banach.from_table."
        )
    return found


def _by_name(source: str, parameters: dict[str, Any]) -> "MDP":
    from banach.models.labels import suggestion

    name, problems = source.replace("-", "_"), banach.problems.__all__
    if name in problems:
        build: Callable[..., MDP] = getattr(banach.problems, name)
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


def _parameters(settings: list[str]) -> dict[str, Any]:
    parameters = {}
    for setting in settings:
        name, equals, value = setting.partition("=")
        if not equals:
            raise ModelError(f"--set takes NAME=VALUE, not {setting!r}.")
        parameters[name.strip().replace("-", "_")] = _literal(value)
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
