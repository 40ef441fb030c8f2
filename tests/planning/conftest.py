import pandas as pd
import pytest

import banach
from banach.planning.sparse.search import evaluator, small


@pytest.fixture
def no_shortcut(monkeypatch):
    """Search small models as large ones are searched."""
    monkeypatch.setattr(small, "MOST_STATES", 0)


@pytest.fixture(params=["shortcut", "no shortcut"])
def either_search(request):
    if request.param == "no shortcut":
        request.getfixturevalue("no_shortcut")


@pytest.fixture(params=list(evaluator.LinearSolver), ids=lambda solver: solver.name.lower())
def linear_solver(request, monkeypatch, no_shortcut):
    """Start every search with one linear solver, whatever the model's size."""
    monkeypatch.setattr(evaluator, "first_solver", lambda *_: request.param)
    return request.param


@pytest.fixture
def build():
    """A model from rows of (state, action, next state, probability, reward)."""

    def build(*rows, **options):
        columns = ["state", "action", "next_state", "probability", "reward"]
        return banach.from_table(pd.DataFrame(rows, columns=columns), **options)

    return build


@pytest.fixture
def harvest(build):
    return build(
        ("bare", "harvest", "bare", 1, 1),
        ("bare", "invest", "grown", 1, 0),
        ("grown", "harvest", "grown", 1, 3),
    )
