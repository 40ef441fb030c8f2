import pytest

from banach.planning.search import evaluator


@pytest.fixture(params=list(evaluator.Rung), ids=lambda rung: rung.name.lower())
def rung(request, monkeypatch):
    """Start every search on one rung, whatever the model's size."""
    monkeypatch.setattr(evaluator, "first_rung", lambda *_: request.param)
    return request.param
