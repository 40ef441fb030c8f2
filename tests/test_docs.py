"""Run the examples in README.md, docs/ and examples/.

A page's blocks run in order and share their variables, in an empty folder with a copy of examples/.

- A `python` block must run without error or warning. It may `assert` what it claims.
- A `pycon` block, with `>>>` prompts, is a doctest.
- In a `console` block, each `$ banach ...` line without a pipe or redirection is run. It must print
  the text under it or, if there is none, succeed.
- In expected output, `...` stands for any text, and all runs of white space are alike.
- A block with `<!-- not run -->` on the line before it is skipped, as is any other language.
"""

import doctest
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from banach.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def run_commands(block, capsys):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
        words = shlex.split(command, comments=True)
        if words[0] != "banach" or {"|", ">"} & set(words):
            continue
        capsys.readouterr()
        status = run(words[1:])
        printed = re.sub(r"First run: compiling.*\n", "", "".join(capsys.readouterr()))
        if shown.strip():
            same = doctest.OutputChecker().check_output(shown, printed, LOOSELY)
            assert same, f"{command} printed:\n{printed}"
        else:
            assert status == 0, f"{command} printed:\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_work(page, capsys):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for found in BLOCK.finditer(text):
        skipped, language, block = found.groups()
        line = text.count("\n", 0, found.start(3))
        if skipped:
            continue
        if language == "python":
            exec(compile("\n" * line + block, page, "exec"), names)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), line)
            result = doctest.DocTestRunner(optionflags=LOOSELY).run(example, clear_globs=False)
            assert not result.failed, capsys.readouterr().out
            names.update(example.globs)
        elif language == "console":
            run_commands(block, capsys)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", re.sub(r"`[^`\n]*`", "", prose))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [
        page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme
    ] == []


@pytest.mark.parametrize(
    ("script", "claim"),
    [
        ("parking.py", "within 10 of the door.\nThe expected cost is 10.371"),
        ("reorder_rule.py", "The best policy earns"),
    ],
)
def test_an_example_script_prints_its_result(script, claim, capsys):
    runpy.run_path(f"examples/{script}", run_name="__main__")
    assert claim in capsys.readouterr().out
