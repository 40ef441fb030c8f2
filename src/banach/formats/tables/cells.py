"""What the text in a cell means, and how to write a label so that it stays the same text."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,99}")
MOST_SHEET_COLUMNS = 16_384

_INVISIBLE = "\0\ufeff\u200b"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_RISKY = re.compile(
    r"[=+\-@\uff1d\uff0b\uff0d\uff20].*|#[a-z/0]+[!?]?|true|false"  # formulas, errors, Booleans
    r"|(?=\D*\d)[($€£¥]*[\d.,][\d.,:/ \-+et]*(?:[%)$€£¥]|[ap]m?)?"  # numbers, dates and times
    rf"|{_MONTH}[ \-/.]?\d[\d ,\-/]*|\d+[ \-/.]?{_MONTH}[\d ,\-/]*",
    re.IGNORECASE | re.DOTALL,
)


class SheetError:
    """A cell that holds an error such as #N/A, or a formula that was never calculated."""

    TEXTS = frozenset(
        {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!", "#SPILL!", "#CALC!"}
        | {"#NV", "#N/D", "#WERT!", "#BEZUG!", "#ZAHL!", "#VALEUR!", "#NOM?", "#VALOR!", "#VALORE!"}
    )

    def __init__(self, shown: object) -> None:
        self.shown = str(shown)

    def __str__(self) -> str:
        return self.shown

    @property
    def problem(self) -> str:
        if self.shown.startswith("="):
            return "is a formula that was never calculated. Recalculate the workbook and save it"
        return "is a spreadsheet's error. Correct it, or if it is a label put an apostrophe first"


def _tidied(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().strip(_INVISIBLE).strip())


def _fragile(text: str) -> bool:
    """Whether tidying would lose some of this text, apostrophes aside."""
    core = text.strip("'")
    return not core or core != _tidied(core)


def guard(label: str, *, typed: bool = False) -> str:
    """Text that `read_label` turns back into the label, and that a spreadsheet leaves alone.

    `typed` is for a workbook's text cells, which are never run or converted.
    """
    if _fragile(label):
        return f"'{label}'"
    if (typed and not label.startswith("'")) or not _RISKY.fullmatch(label.lstrip("'")):
        return label
    return label if PLAIN_INTEGER.fullmatch(label) and len(label) < 12 else f"'{label}"


def read_label(cell: str) -> str | None:
    """A cell's text without stray spaces or a guard. None if it is empty."""
    if not (cell := cell.strip()).startswith("'"):
        return _tidied(cell) or None
    if len(cell) > 1 and cell.endswith("'") and _fragile(cell):
        return cell[1:-1]
    return _tidied(cell[1:] if _RISKY.fullmatch(cell.lstrip("'")) else cell)


def are_plain_texts(cells: list[Any]) -> bool:
    """Whether each cell is its own label, judged without a call for each."""
    if set(map(type, cells)) != {str} or "" in cells or all(map(PLAIN_INTEGER.fullmatch, cells)):
        return False
    everything = "\n".join(cells)
    return (
        cells == list(map(str.strip, cells))
        and not any(mark in everything for mark in f"'{_INVISIBLE}")
        and unicodedata.is_normalized("NFC", everything)
    )


def _numeral(point: str, groups: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{groups} '\u2019\xa0\u202f\u2009]\d{{3}})+|\d+)"
    return re.compile(rf"(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][+-]?\d+)?")


_NUMERALS = {".": _numeral(".", ","), ",": _numeral(",", ".")}
_TO_ASCII = {0x2212: "-", 0x2013: "-"} | {k + 0xFEE0: chr(k) for k in range(33, 127)}  # full width
_DECORATION = "$€£¥%()+-\u2212\u2013 \t\xa0\u202f"


class Ambiguous(ValueError):
    """A number such as 1,234, whose mark may be decimal or may group thousands."""


def _readings(numeral: str) -> dict[str, str]:
    """The numeral as Python writes it, under each decimal mark that fits."""
    return {
        mark: re.sub(rf"[^\deE+\-{mark}]", "", numeral).replace(",", ".")
        for mark, pattern in _NUMERALS.items()
        if pattern.fullmatch(numeral)
    }


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that some cell proves to be in use."""
    proven: set[str] = set()
    for cell in cells:
        if not isinstance(cell, str):
            continue
        may_add = ("," in cell and "," not in proven) or ("." in cell and "." not in proven)
        if may_add and len(readings := _readings(cell.strip(_DECORATION))) == 1:
            proven.update(readings)
    return proven


def read_number(cell: str, mark: str | None) -> float:
    """Read 0.25, 0,25, 1/4, 25%, 1 234.5, $5 or (5). `mark` is the table's decimal mark."""
    if mark == "." or "." not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    if cell.count("/") == 1:
        above, below = (read_number(part, mark) for part in cell.split("/"))
        if below == 0 or re.search(r"\d\s+\d", cell):  # 1 100/200 may be a mixed fraction
            raise ValueError(cell)
        return above / below
    text = cell.translate(_TO_ASCII)
    numeral = text.strip(_DECORATION)
    readings = _readings(numeral)
    if not readings:
        raise ValueError(cell)
    if len(set(readings.values())) > 1 and mark is None:
        raise Ambiguous(cell)
    digits = readings.get(mark or ".") or next(iter(readings.values()))
    shape = re.sub(r"[\s$€£¥]", "", text.replace(numeral, "n", 1))
    if shape.replace("n%", "n") not in ("n", "+n", "-n", "n-", "(n)"):
        raise ValueError(cell)
    if "%" in shape:  # moving the exponent rounds once, so 10.1% is the same number as 0.101
        mantissa, _, exponent = digits.lower().partition("e")
        digits = f"{mantissa}e{int(exponent or 0) - 2}"
    return -float(digits) if "-" in shape or "(" in shape else float(digits)
