"""The names that `banach` loads lazily are the ones that type checkers and the reference see."""

import ast
import re
from importlib import import_module
from pathlib import Path

import banach

PUBLIC = {*banach._HOMES, *banach._MODULES}


def test_type_checkers_see_each_name_where_it_lives():
    module = ast.parse(Path(banach.__file__).read_text(encoding="utf-8"))
    block = next(node for node in module.body if isinstance(node, ast.If))
    homes = {name.name: line.module for line in block.body for name in line.names}
    assert set(homes) == PUBLIC
    for name, home in homes.items():
        assert getattr(banach, name) is getattr(import_module(home), name)


def test_the_reference_lists_each_name():
    page = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^::: banach\.(\w+)$", page, re.MULTILINE)) == PUBLIC
