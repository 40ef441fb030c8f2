"""Labels, numbers and tables as plain text."""

import math
import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal

DIGITS = 7
"""Significant digits shown by default: one more than the default guarantee."""

# Controls, line separators, marks that reorder text, and surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")

_LINE_WIDTH, _NAME_WIDTH = 100, 11


def printable(label: object) -> str:
    """A label as one line of text, with anything that a terminal would obey spelt out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(label))


def shortened(label: object, most: int = 20) -> str:
    """Printable, and cut in the middle if it is long, since labels often differ at their ends."""
    whole, tail = printable(label), (most - 1) // 3
    return whole if len(whole) <= most else f"{whole[: most - 1 - tail]}…{whole[-tail:]}"


def percent(share: float) -> str:
    """Such as "12.5%". Only nothing is 0%, and only the whole is 100%."""
    if 0 < share < 1e-4:
        return "<0.01%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{number(100 * share, 3)}%"


def brief(value: float) -> str:
    """About three digits, for a number written into a picture."""
    if 100 <= abs(value) < 1e6:
        return f"{value:,.0f}"
    return number(value, 3 if abs(value) >= 0.1 else 2)


def number(value: float, digits: int = DIGITS) -> str:
    """To the nearest number with this many significant digits."""
    return _rounded(value, digits, ROUND_HALF_EVEN)


def rough(value: float) -> str:
    """Four digits, or all before the point: 189300 would pass for exact."""
    return number(value, len(f"{abs(value):.0f}") if 1e4 <= abs(value) < 10**DIGITS else 4)


def in_full(shown: str) -> str:
    """A number that is already rounded, as a headline has it: "12,345,670" or "∞"."""
    value = Decimal(shown)
    if not value.is_finite():
        return "undefined" if value.is_nan() else shown.replace("inf", "∞")
    return f"{value:,f}" if -7 < value.adjusted() < 15 else shown


def lower_bound(value: float, digits: int = DIGITS) -> str:
    """Rounded down, so that the printed number is still a lower bound."""
    return _rounded(value, digits, ROUND_FLOOR)


def upper_bound(value: float, digits: int = DIGITS) -> str:
    """Rounded up, so that the printed number is still an upper bound."""
    return _rounded(value, digits, ROUND_CEILING)


def _rounded(value: float, digits: int, rounding: str) -> str:
    if not math.isfinite(value):
        return str(float(value))
    if value == 0:
        return "0"
    context = Context(prec=digits, rounding=rounding)
    short = Decimal(float(value)).normalize(context)
    return format(short, "f" if -4 <= short.adjusted() < max(digits, DIGITS) else "e")


def counted(count: int, noun: str) -> str:
    """Such as "1 state" or "1,200 states"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def sentences(*parts: str) -> str:
    """Those that are not empty, in a row."""
    return " ".join(filter(None, parts))


def labelled_lines(entries: Iterable[tuple[str, str]], converged: bool = True) -> str:
    """Each entry's name, and beside it its words, wrapped for a terminal."""
    wrapper = textwrap.TextWrapper(_LINE_WIDTH, subsequent_indent=" " * _NAME_WIDTH)
    lines = [wrapper.fill(f"{name:{_NAME_WIDTH}}{words}") for name, words in entries]
    if not converged:
        lines.insert(0, "NOT CONVERGED. The bounds below hold, but are wider than was asked.\n")
    return "\n".join(lines)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str]) -> str:
    """Aligned columns; those named in `right` are flush right. No cell is cut or wrapped."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def padded(cell: str, name: str, width: int) -> str:
        padding = " " * (width - cell_len(cell))
        return padding + cell if name in right else cell + padding

    return "\n".join("  ".join(map(padded, line, header, widths)).rstrip() for line in lines)
