"""Fill the templates. Every value is escaped, so users' labels stay text."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from banach.views.palette import RAMP, Colour
from banach.views.text import counted, percent


def css_colour(colour: Colour) -> str:
    """In terms of the tokens, so that it follows the theme."""
    if isinstance(colour, str):
        return f"var(--{colour})"
    stop = min(int(colour * (len(RAMP) - 1)), len(RAMP) - 2)
    share = 100 * (colour * (len(RAMP) - 1) - stop)
    return f"color-mix(in srgb,var(--{RAMP[stop + 1]}) {share:.0f}%,var(--{RAMP[stop]}))"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("banach.views", "assets/templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "colour": css_colour,
        "counted": counted,
        "percent": percent,
        "points": lambda points: " ".join(f"{x:.1f},{y:.1f}" for x, y in points),
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
