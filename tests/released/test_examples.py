"""The release's examples still work. Those that today's docs repeat are run there, and not here."""

from pathlib import Path

import pytest
from documented import SCRIPTS, examples_in, pages_of, run_examples, run_script, scratch_folder

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TODAY = {(x.language, x.text) for page in pages_of(ROOT) for x in examples_in(page)}
CHANGED_FILES = {
    old.name
    for old in (HERE / "examples").glob("*.*")
    if not (new := ROOT / "examples" / old.name).exists() or new.read_bytes() != old.read_bytes()
}


def is_repeated(example):
    names_changed_file = any(name in example.text for name in CHANGED_FILES)
    return (example.language, example.text) in TODAY and not names_changed_file


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted((HERE / "docs").glob("*.md")), ids=lambda page: page.name)
def test_a_released_pages_examples_work(page, tmp_path, capsys):
    examples = examples_in(page)
    while examples and is_repeated(examples[-1]):  # earlier ones may set up a later one
        examples.pop()
    if not examples:
        pytest.skip("Today's docs have the same examples.")
    with scratch_folder(HERE, tmp_path):
        run_examples(page, examples, capsys)


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_released_script_prints_its_result(script, tmp_path, capsys):
    if script not in CHANGED_FILES:
        pytest.skip("Today's script is the same.")
    with scratch_folder(HERE, tmp_path):
        run_script(script, capsys)
