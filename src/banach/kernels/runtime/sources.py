"""A checksum of all the source that a kernel is compiled from. Numba watches only its own file."""

import hashlib
import re
from functools import cache
from pathlib import Path

_ROOT = Path(__file__).parents[3]
# Parsing each file would take ten times as long as importing it.
_IMPORT = re.compile(r"^ *(?:from|import) (banach[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE)


@cache
def _read(path: Path) -> tuple[bytes, set[Path]]:
    """A file's digest, and the files of this package that it imports."""
    source = path.read_bytes()
    files = set()
    for module, names in _IMPORT.findall(source.decode()):
        place = _ROOT.joinpath(*module.split("."))
        if place.is_dir():
            files |= {place / f"{name}.py" for name in ["__init__", *re.findall(r"\w+", names)]}
        else:
            files.add(place.with_suffix(".py"))
    return hashlib.sha256(source).digest(), set(filter(Path.is_file, files))


@cache
def source_checksum(file: str) -> str:
    """Changes with this file, and with any of ours that it imports, however indirectly."""
    found, waiting = set(), {Path(file)}
    while waiting:
        found.add(path := waiting.pop())
        waiting |= _read(path)[1] - found
    return hashlib.sha256(b"".join(sorted(_read(path)[0] for path in found))).hexdigest()[:12]
