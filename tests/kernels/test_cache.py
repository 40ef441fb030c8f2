"""The cache of compiled kernels, when it is shared, read-only, full or damaged."""

import errno
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

import banach
from banach.cli.feedback import announcing_compilation
from banach.kernels.runtime import cache, sources

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the same kernel each time, as a new process would find it."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "kept"))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "kept"))
    source = tmp_path / "twice.py"
    source.write_text(
        "from banach.kernels.runtime.jit import kernel\n@kernel\ndef twice(x): return 2 * x"
    )
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("twice")
    yield lambda: importlib.reload(module).twice
    del sys.modules["twice"]


def refuse_writing(monkeypatch, within="", code=errno.EROFS):
    """Permissions would not stop root. Numba tries a folder by making a temporary file in it."""
    make = tempfile.TemporaryFile

    def attempt(*, dir):
        if dir.startswith(str(within)):
            raise OSError(code, "refused")
        return make(dir=dir)

    monkeypatch.setattr(tempfile, "TemporaryFile", attempt)


def test_two_processes_that_save_at_once_keep_their_own_code(fresh, tmp_path):
    assert fresh()(3) == 6
    [index] = tmp_path.rglob("*.nbi")
    of_integers = index.read_bytes()
    index.unlink()  # the second looks before the first has written its index
    assert fresh()(0.25) == 0.5
    index.write_bytes(of_integers)  # and the first writes last
    twice = fresh()
    assert twice(2**60 + 1) == 2**61 + 2
    assert twice.stats.cache_hits


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_read_only_cache_is_read(fresh, tmp_path, monkeypatch, elsewhere):
    fresh()(3)
    refuse_writing(monkeypatch, tmp_path / "kept" if elsewhere else "")
    twice = fresh()
    assert (twice(4), twice(0.25)) == (8, 0.5)
    assert len(twice.stats.cache_hits) == len(twice.stats.cache_misses) == 1


def test_with_nowhere_to_write_the_command_line_says_so(fresh, monkeypatch, capsys):
    refuse_writing(monkeypatch)
    assert not cache.is_writable()
    announcing_compilation(lambda: print(fresh()(3)))()
    printed = capsys.readouterr()
    assert printed.out == "6\n"
    assert "NUMBA_CACHE_DIR" in printed.err


def test_a_full_disk_costs_only_time(fresh, monkeypatch):
    twice = fresh()
    refuse_writing(monkeypatch, code=errno.ENOSPC)
    assert twice(3) == 6


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
def test_a_file_cut_short_is_replaced(fresh, tmp_path, pattern):
    fresh()(3)
    [file] = tmp_path.rglob(pattern)
    file.write_bytes(file.read_bytes()[:30])
    assert fresh()(3) == 6
    twice = fresh()
    assert twice(3) == 6
    assert twice.stats.cache_hits


@pytest.mark.parametrize("missing", ["module", "constructor", "method"])
def test_without_numbas_internals_kernels_run_uncached(fresh, tmp_path, monkeypatch, missing):
    if missing == "module":
        monkeypatch.delitem(sys.modules, cache.__name__)
        monkeypatch.delattr("numba.core.caching.IndexDataCacheFile")
    elif missing == "constructor":
        monkeypatch.delattr("numba.core.caching.Cache.cache_path")
    else:
        monkeypatch.delattr("numba.core.caching.Cache._index_key")
    assert fresh()(3) == 6
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_kernel_without_bounds_checks_is_not_taken_for_one_with_them(fresh, monkeypatch):
    fresh()(3)
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    twice = fresh()
    assert twice(3) == 6
    assert not twice.stats.cache_hits


@pytest.fixture
def package(tmp_path):
    """A copy of the source, to edit."""
    leave = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(banach.__file__).parent, tmp_path / "banach", ignore=leave)


@pytest.mark.parametrize(
    ("edited", "changed", "kept"),
    [
        ("learning/layout.py", "learning/loops.py", "linalg/graph.py"),
        ("runtime/intrinsics.py", "learning/loops.py", "linalg/graph.py"),
        ("runtime/tiles.py", "linalg/wide.py", "learning/loops.py"),
        ("casts.py", "linalg/fronts.py", "arrays.py"),
        ("runtime/dataflow.py", "../models/computed/definition.py", "distributions.py"),
    ],
)
def test_an_edit_reaches_only_the_kernels_that_import_it(
    package, monkeypatch, edited, changed, kept
):
    def checksums():
        monkeypatch.setattr(sources, "_read", sources._read.__wrapped__)
        found = [sources.source_checksum.__wrapped__(kernels / name) for name in (changed, kept)]
        monkeypatch.setattr(sources, "_read", read)
        return found

    kernels, read = package / "kernels", sources._read
    monkeypatch.setattr(sources, "_ROOT", package.parent)
    before = checksums()
    with open(kernels / edited, "a") as file:
        file.write("EDITED = True\n")
    after = checksums()
    assert (before[0] == after[0], before[1] == after[1]) == (False, True)


@pytest.mark.slow
def test_two_numbers_swapped_in_the_layout_reach_a_cached_kernel(package):
    def printed():
        code = "from banach.kernels.reading import rule; print(rule())"
        env = os.environ | {"PYTHONPATH": str(package.parent), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.check_output([sys.executable, "-c", code], env=env, text=True)

    (package / "kernels" / "reading.py").write_text(
        "from banach.kernels.learning import layout\n"
        "from banach.kernels.runtime.jit import kernel\n"
        "@kernel\ndef rule(): return layout.FIRST"
    )
    layout = package / "kernels" / "learning" / "layout.py"
    layout.write_text(layout.read_text() + "FIRST, SECOND = 1, 2\n")
    assert printed() == "1\n"
    layout.write_text(layout.read_text().replace("FIRST, SECOND", "SECOND, FIRST"))
    assert printed() == "2\n"
