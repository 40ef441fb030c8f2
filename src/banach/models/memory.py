"""Refuse work that memory cannot hold, before the system kills the process for it."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from banach.errors import ModelError

LIMIT = "BANACH_MEMORY_GB"
"""An environment variable that stands in for the free memory."""

_NEGLIGIBLE = 1 << 24  # bytes; asking the system would cost more than a solve of this size
_CONTROL_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
_FILES = (
    ("", "memory.max", "memory.current", "inactive_file"),
    ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
)


def _left_in_groups() -> Iterator[int]:
    """What a Linux container or a cluster's scheduler still allows."""
    lines = _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else []
    groups = {line.split(":")[1]: Path(line.split(":", 2)[2].lstrip("/")) for line in lines}
    for controller, limit, used, spare in _FILES:
        own = groups.get(controller, Path())
        for folder in (_CONTROL_GROUPS / controller / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # no such group, or its limit is "max"
                left = int((folder / limit).read_text()) - int((folder / used).read_text())
                words = (folder / "memory.stat").read_text().split()
                yield left + int(words[words.index(spare) + 1])


def free_memory() -> float:
    """The bytes that this process can still take."""
    if (stated := os.environ.get(LIMIT)) is not None:
        with suppress(ValueError):
            if 0 < float(stated) <= math.inf:
                return float(stated) * 1e9
        raise ModelError(f"{LIMIT} must be a positive number of gigabytes, not {stated!r}.")
    import psutil

    return float(min([psutil.virtual_memory().available, *_left_in_groups()]))


def fits(needed: float) -> bool:
    return (needed < _NEGLIGIBLE and LIMIT not in os.environ) or needed <= free_memory()


def require_memory(needed: float, task: str, advice: str) -> None:
    if not fits(needed):
        raise ModelError(
            f"{task} needs about {in_words(needed)} of memory, and {in_words(free_memory())} is "
            f"free. {advice} To try all the same, set {LIMIT} to the gigabytes that may be used."
        )


def in_words(size: float) -> str:
    scale, unit = next(x for x in ((1e9, "GB"), (1e6, "MB"), (0, "kB")) if size >= x[0])
    return f"{size / (scale or 1e3):,.1f} {unit}"
