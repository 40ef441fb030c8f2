"""What the page asks to see. A request describes all of it, so the server remembers no visitor."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

from banach.errors import ModelError
from banach.models.numbers import as_between, as_count

MOST_SIDE = 40
MOST_DISCOUNT = 0.999
MOST_STEPS = 2_000_000
MOST_LOOKAHEAD = 3

LAYERS = ("values", "q", "error", "occupancy", "empowerment")
POLICIES = ("random", "optimal")


class Grid(NamedTuple):
    layout: tuple[str, ...]
    slip: float
    step_reward: float


class Method(NamedTuple):
    """An algorithm and its settings."""

    algorithm: str
    policy: str = "random"
    """The one to evaluate."""
    step_size: float = 0.1
    exploration: float = 0.1
    seed: int = 0


class Panel(NamedTuple):
    method: Method
    step: int
    span: int = 0
    """How far its chart reaches, if that is beyond the step."""


@dataclass(frozen=True)
class Scene:
    grid: Grid | None
    """None for the user's own model."""
    discount: float
    panels: tuple[Panel, ...]
    layer: str = "values"
    lookahead: int = 1
    """The steps of empowerment."""
    selected: int | None = None
    """A state's position or, on a grid, a cell's, counted row by row."""


def read_scene(given: Any, algorithms: Collection[str]) -> Scene:
    """Check a request's JSON."""
    fields = _fields(given, "scene")
    panels = fields.get("panels")
    if not isinstance(panels, list) or not 1 <= len(panels) <= 2:
        raise ModelError("`panels` must list one or two.")
    return Scene(
        None if fields.get("grid") is None else _grid(_fields(fields["grid"], "grid")),
        _number(fields, "discount", 0, MOST_DISCOUNT),
        tuple(_panel(_fields(panel, "panel"), algorithms) for panel in panels),
        _choice(fields, "layer", LAYERS),
        _whole(fields, "lookahead", 1, MOST_LOOKAHEAD),
        None if fields.get("selected") is None else _whole(fields, "selected", 0, MOST_SIDE**2),
    )


def _grid(fields: dict[str, Any]) -> Grid:
    rows = fields.get("layout")
    if not isinstance(rows, list) or not all(isinstance(row, str) for row in rows):
        raise ModelError("`layout` must list the rows of the grid.")
    if not 1 <= len(rows) <= MOST_SIDE or not 1 <= len(rows[0]) <= MOST_SIDE:
        raise ModelError(f"A grid has from 1 to {MOST_SIDE} rows, and as many columns.")
    if any(len(row) != len(rows[0]) or not set(row) <= set(".#SGX") for row in rows):
        raise ModelError("The rows of a grid must be of one length, and made of . # S G X")
    return Grid(tuple(rows), _number(fields, "slip", 0, 1), _number(fields, "step_reward", -1, 1))


def _panel(fields: dict[str, Any], algorithms: Collection[str]) -> Panel:
    method = Method(
        _choice(fields, "algorithm", algorithms),
        _choice(fields, "policy", POLICIES),
        _number(fields, "step_size", 0.001, 1),
        _number(fields, "exploration", 0, 1),
        _whole(fields, "seed", 0, 999_999),
    )
    return Panel(method, *(_whole(fields, name, 0, MOST_STEPS) for name in ("step", "span")))


def _fields(given: Any, name: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise ModelError(f"A {name} must be a JSON object.")
    return given


def _number(fields: dict[str, Any], name: str, low: float, high: float) -> float:
    return as_between(fields.get(name), name, low, high)


def _whole(fields: dict[str, Any], name: str, low: int, high: int) -> int:
    return as_count(_number(fields, name, low, high), name)


def _choice(fields: dict[str, Any], name: str, choices: Collection[str]) -> str:
    value = fields.get(name)
    if not isinstance(value, str) or value not in choices:
        raise ModelError(f"`{name}` must be one of {', '.join(choices)}; not {value!r}.")
    return value
