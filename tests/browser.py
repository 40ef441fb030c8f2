"""Headless Chromium for the tests of pages. conftest.py makes the fixtures available everywhere.

    def test_page(visit, path):
        page = visit(path.as_uri()).page  # a Playwright page, loaded

Such a test fails if its page writes to the console, throws, or asks for anything outside its own
origin. A test that expects a message takes it out of `Visit.console`.
"""

import os
import shutil
from dataclasses import dataclass, field
from urllib.parse import urldefrag, urlsplit

import pytest

LAPTOP = (1366, 768)
PHONE = (390, 844)

NAMES = ("chromium", "chromium-browser")
FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@dataclass
class Visit:
    """An open page, with what it wrote to the console and what it asked of other origins."""

    page: object
    console: list = field(default_factory=list)
    foreign: list = field(default_factory=list)


def is_own(request, page):
    """Whether one address is within the origin of another. A file's origin is that file alone."""
    asked, home = urlsplit(request), urlsplit(page)
    if asked.scheme in ("data", "blob", "about"):
        return True
    if home.scheme == "file":
        return urldefrag(request).url == urldefrag(page).url
    return (asked.scheme, asked.netloc) == (home.scheme, home.netloc)


def _missing(reason):
    if os.environ.get("BANACH_REQUIRE_BROWSER"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


@pytest.fixture(scope="session")
def chromium():
    """The one browser of the test session."""
    program = next(filter(None, map(shutil.which, NAMES)), None)
    if program is None:
        _missing("Chromium is not on PATH. On Debian: apt-get install chromium")
    try:
        from playwright.sync_api import sync_playwright
    except ModuleNotFoundError:
        _missing('Playwright is not installed. Run: pip install ".[test]"')
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """`visit(url, size=LAPTOP, **options)` opens a page. Options go to Playwright's context."""
    visits = []

    def open_page(url, size=LAPTOP, **options):
        context = chromium.new_context(viewport={"width": size[0], "height": size[1]}, **options)
        context.set_default_timeout(300_000)  # only a hang may fail, however slow the machine
        seen = Visit(context.new_page())
        visits.append(seen)

        def note(address):
            if not is_own(address, url):
                seen.foreign.append(address)

        context.on("request", lambda request: note(request.url))
        context.route(lambda address: not is_own(address, url), lambda route: route.abort())
        seen.page.on("websocket", lambda socket: note(socket.url.replace("ws", "http", 1)))
        seen.page.on("console", lambda line: seen.console.append(f"{line.type}: {line.text}"))
        seen.page.on("pageerror", lambda error: seen.console.append(f"uncaught: {error}"))
        seen.page.goto(url)
        return seen

    yield open_page
    for seen in visits:
        seen.page.context.close()
    assert [line for seen in visits for line in seen.console] == []
    assert [address for seen in visits for address in seen.foreign] == []
