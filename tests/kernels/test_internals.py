"""An upgrade of Numba should call for changes in one folder."""

import re
from pathlib import Path

import banach

INTERNALS = re.compile(r"llvmlite|from numba\b|numba\.(core|np|extending|cloudpickle|cuda\.\w+\.)")


def test_only_the_runtime_uses_numbas_internals():
    package = Path(banach.__file__).parent
    users = {x.parent for x in package.rglob("*.py") if INTERNALS.search(x.read_text("utf-8"))}
    assert users == {package / "kernels" / "runtime"}
