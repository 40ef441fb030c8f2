"""Run the examples in README.md, docs/ and examples/. `documented.py` has the rules."""

import re
from pathlib import Path

import pytest
from documented import (
    BLOCK,
    SCRIPTS,
    examples_in,
    pages_of,
    run_examples,
    run_script,
    scratch_folder,
)

ROOT = Path(__file__).parents[1]
PAGES = pages_of(ROOT)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_examples_work(page, tmp_path, capsys):
    with scratch_folder(ROOT, tmp_path):
        run_examples(page, examples_in(page), capsys)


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


@pytest.mark.parametrize("script", SCRIPTS)
def test_an_example_script_prints_its_result(script, tmp_path, capsys):
    with scratch_folder(ROOT, tmp_path):
        run_script(script, capsys)
