import runpy
from importlib.metadata import PackageNotFoundError
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_published_survival_rates():
    try:
        example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "sepsis.py"))
    except PackageNotFoundError:
        pytest.skip("needs the icu-sepsis package")
    found = {name: chance.value for name, chance in example["survival"]().items()}
    truth = {"optimal": 0.87514170, "clinicians": 0.78184489, "random": 0.78007090}
    assert found == pytest.approx(truth, abs=1e-8)
