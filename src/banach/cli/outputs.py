"""Refuse, before any work is done, a file that cannot be written or would destroy another."""

from collections.abc import Sequence
from pathlib import Path

from banach.cli.kinds import one_of
from banach.errors import ModelError

Input = str | Path | None


def check_output(output: Path | None, *inputs: Input, also: Sequence[str] = ()) -> None:
    """For a table or a .banach file, or one with an ending that is `also` allowed."""
    from banach.formats.archive.container import ARCHIVE_ENDINGS
    from banach.formats.tables.writer import WRITABLE

    if output is not None:
        check_ending(output, (*WRITABLE, *ARCHIVE_ENDINGS, *also))
    check_destination(output, *inputs)


def check_solution_output(output: Path | None, for_pomdp: bool) -> None:
    from banach.formats.cassandra.policies import EXPORTS

    check_output(output, also=tuple(EXPORTS) if for_pomdp else ("",))  # no ending means CSV


def check_table_output(output: Path | None, *inputs: Input) -> None:
    from banach.formats.tables.writer import check_writable

    if output is not None:
        check_writable(output)
    check_destination(output, *inputs)


def check_ending(output: Path, endings: Sequence[str]) -> None:
    if output.suffix.lower() not in endings:
        choices = one_of([ending for ending in endings if ending])
        raise ModelError(f"Cannot write {output}: its name must end in {choices}.")


def check_destination(output: Path | None, *inputs: Input) -> None:
    if output is None:
        return
    if not output.parent.is_dir():
        raise ModelError(f"Cannot write {output}: there is no folder {output.parent}.")
    if output.is_dir():
        raise ModelError(f"Cannot write {output}: it is a folder.")
    if output.exists() and any(x and Path(x).exists() and output.samefile(x) for x in inputs):
        raise ModelError(f"{output} is an input, and writing would destroy it. Give another name.")


def check_apart(output: Path | None, other: Path | None, flag: str) -> None:
    if output and other and output.resolve() == other.resolve():
        raise ModelError(f"--output and {flag} name the same file. Give each its own.")


def is_archive(path: Path | None) -> bool:
    from banach.formats.archive.container import ARCHIVE_ENDINGS

    return path is not None and path.suffix.lower() in ARCHIVE_ENDINGS
