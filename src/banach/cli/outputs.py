"""Refuse, before any work is done, a file that cannot be written or would destroy another."""

from collections.abc import Sequence
from pathlib import Path

from banach.cli.kinds import one_of
from banach.errors import ModelError
from banach.formats.registry import endings_for
from banach.formats.registry import is_archive as is_archive

Input = str | Path | None


def check_output(output: Path | None, *inputs: Input, kind: str = "policy") -> None:
    """For a file that can hold this kind of thing. A run goes where a policy does."""
    if output is not None:
        check_ending(output, endings_for(kind))
    check_destination(output, *inputs)


def check_solution_output(output: Path | None, for_pomdp: bool) -> None:
    if output is not None and (for_pomdp or output.suffix):  # no ending means CSV
        check_ending(output, endings_for("belief_solution" if for_pomdp else "solution"))
    check_destination(output)


def check_table_output(output: Path | None, *inputs: Input) -> None:
    from banach.formats.tables.writer import check_writable

    if output is not None:
        check_writable(output)
    check_destination(output, *inputs)


def check_ending(output: Path, endings: Sequence[str]) -> None:
    if output.suffix.lower() not in endings:
        raise ModelError(f"Cannot write {output}: its name must end in {one_of(endings)}.")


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
