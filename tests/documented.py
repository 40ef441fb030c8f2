"""Finding and running the examples of a page of the docs.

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
from contextlib import chdir, contextmanager
from typing import NamedTuple

from banach.cli import run

BLOCK = re.compile(r"(<!-- not run -->\n+)?^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
SCRIPTS = {
    "parking.py": "within 10 of the door.\nThe expected cost is 10.371",
    "reorder_rule.py": "The best policy earns",
}


class Example(NamedTuple):
    language: str
    text: str
    line: int


def pages_of(root):
    return [root / "README.md", *sorted((root / "docs").rglob("*.md"))]


def examples_in(page):
    text = page.read_text(encoding="utf-8")
    return [
        Example(found[2], found[3], text.count("\n", 0, found.start(3)))
        for found in BLOCK.finditer(text)
        if not found[1] and found[2] in ("python", "pycon", "console")
    ]


@contextmanager
def scratch_folder(root, folder):
    shutil.copytree(root / "examples", folder / "examples")
    with chdir(folder):
        yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def run_examples(page, examples, capsys):
    names = {"__name__": "__main__"}
    for language, block, line in examples:
        if language == "python":
            exec(compile("\n" * line + block, page, "exec"), names)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), line)
            result = doctest.DocTestRunner(optionflags=LOOSELY).run(example, clear_globs=False)
            assert not result.failed, capsys.readouterr().out
            names.update(example.globs)
        else:
            run_commands(block, capsys)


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


def run_script(script, capsys):
    runpy.run_path(f"examples/{script}", run_name="__main__")
    assert SCRIPTS[script] in capsys.readouterr().out
