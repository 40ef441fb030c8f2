"""The names that `banach` loads lazily are the ones that type checkers and the reference see."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import banach

PUBLIC = {*banach.__all__, "plot"}


def test_each_name_can_be_loaded():
    for package, names in (banach, PUBLIC), (banach.learn, banach.learn.__all__):
        for name in names:
            assert package.__getattr__(name).__name__.rpartition(".")[2] == name


@pytest.mark.slow
def test_a_module_can_be_the_first_name_used():
    code = (
        "import sys, banach; assert 'numpy' not in sys.modules;"
        "banach.information, banach.chains, banach.baselines, banach.textbook, banach.plot"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_reference_lists_each_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^::: banach\.(\w+)$", page, re.MULTILINE)) == PUBLIC
