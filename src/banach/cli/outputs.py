"""Refuse, before any work is done, a file that cannot be written or would destroy another."""

from collections.abc import Sequence
from pathlib import Path

from banach.errors import ModelError

Input = str | Path | None


def check_output(output: Path | None, *inputs: Input) -> None:
    """For a table or a .banach file."""
    check_format(output)
    check_destination(output, *inputs)


def check_table_output(output: Path | None, *inputs: Input) -> None:
    from banach.formats.table_writer import check_writable

    if output is not None:
        check_writable(output)
    check_destination(output, *inputs)


def check_format(output: Path | None, for_pomdp: bool = False) -> None:
    if output is None:
        return
    from banach.formats.belief_policy import EXPORTS
    from banach.formats.files import unknown_ending
    from banach.formats.table_writer import WRITABLE

    others = EXPORTS if for_pomdp else ("",)
    if output.suffix.lower() not in (*WRITABLE, *others) and not is_archive(output):
        raise unknown_ending(output, WRITABLE)


def check_ending(output: Path, endings: Sequence[str]) -> None:
    if output.suffix.lower() not in endings:
        raise ModelError(f"Cannot write {output}: its name must end in {' or '.join(endings)}.")


def check_destination(output: Path | None, *inputs: Input) -> None:
    if output is None:
        return
    if not output.parent.is_dir():
        raise ModelError(f"Cannot write {output}: there is no folder {output.parent}.")
    if output.exists() and any(x and Path(x).exists() and output.samefile(x) for x in inputs):
        raise ModelError(f"{output} is an input, and writing would destroy it. Give another name.")


def check_apart(output: Path | None, other: Path | None, flag: str) -> None:
    if output and other and output.resolve() == other.resolve():
        raise ModelError(f"--output and {flag} name the same file. Give each its own.")


def is_archive(path: Path | None) -> bool:
    from banach.formats.archive import ARCHIVE_ENDINGS

    return path is not None and path.suffix.lower() in ARCHIVE_ENDINGS
