"""The browser fixture notices what the tests of pages count on it to notice."""

import pytest


@pytest.mark.slow
def test_messages_errors_and_foreign_requests_are_recorded(visit, tmp_path):
    (tmp_path / "other.js").write_text("")
    path = tmp_path / "page.html"
    path.write_text(
        '<script src="other.js"></script><script>console.warn("hm"); throw Error("no")</script>'
    )
    seen = visit(path.as_uri())
    assert {"warning: hm", "uncaught: no"} <= set(seen.console)
    assert seen.foreign == [(tmp_path / "other.js").as_uri()]
    seen.console.clear()
    seen.foreign.clear()
