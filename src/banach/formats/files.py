"""Opening and saving by file ending. Nothing in a file is ever run."""

import os
from pathlib import Path
from typing import Any

from banach.errors import ModelError
from banach.formats.table import from_table
from banach.formats.table_reader import ENDINGS
from banach.models.boundary import Start, Terminal


def load(
    path: str | os.PathLike[str],
    *,
    start: Start = None,
    minimize: bool = False,
    terminal: Terminal = None,
) -> Any:
    """Open a table as a model."""
    if Path(path).suffix.lower() not in ENDINGS:
        raise ModelError(f"{Path(path).name} has no ending that is known: {', '.join(ENDINGS)}.")
    return from_table(path, start=start, minimize=minimize, terminal=terminal)
