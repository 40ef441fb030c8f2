"""The server's guards, and the command. Every request goes to a lab that the test started."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from banach.cli import run
from banach.lab import access, server

PANEL = {"algorithm": "value_iteration", "policy": "random", "step": 1, "span": 0}
PANEL |= {"step_size": 0.1, "exploration": 0.1, "seed": 0}
GRID = {"layout": ["SG"], "slip": 0, "step_reward": 0}
SCENE = {"grid": GRID, "discount": 0.9, "layer": "values", "lookahead": 1, "panels": [PANEL]}


def ask(address, path="/frame", body=SCENE, **headers):
    own, token = urlsplit(address).netloc, urlsplit(address).query.replace("=", " ")
    usual = {"Origin": f"http://{own}", "Authorization": token}
    headers = {name: text for name, text in (usual | headers).items() if text}
    with closing(HTTPConnection(own)) as connection:
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def test_it_listens_on_loopback_and_answers_its_own_page(lab):
    assert urlsplit(lab).hostname == "127.0.0.1"
    status, text, _ = ask(lab)
    assert (status, json.loads(text)["panels"][0]["numbers"]) == (200, [1, 0])
    assert ask(lab, Host="localhost:9", Origin="http://localhost:9")[0] == 200  # a forwarded port
    status, _, headers = ask(lab, "/", None, Origin=None)
    assert status == 200
    assert "default-src 'self'" in headers["Content-Security-Policy"]


def test_every_route_needs_the_token_or_the_cookie_that_it_earns(lab):
    bare, query = lab.split("?")
    cookie = ask(bare, f"/?{query}", None)[2]["Set-Cookie"]
    assert "HttpOnly" in cookie
    for path, body in ("/", None), ("/setup", None), ("/main.js", None), ("/frame", SCENE):
        assert ask(bare, path, body, Cookie=cookie.split(";")[0])[0] == 200
        for wrong in "", "?token=", "?token=%C3%A9", f"?{query[:-1]}":
            status, text, headers = ask(bare, path + wrong, body, Cookie="banach-lab=")
            assert (status, "token" in text, headers["Set-Cookie"]) == (403, True, None)


@pytest.mark.skipif(sys.platform == "win32", reason="reads modes")
def test_the_cookies_secret_lasts_while_it_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    first, path = access.cookie_secret(), tmp_path / "banach" / "lab-secret"
    assert (access.cookie_secret(), path.stat().st_mode & 0o777) == (first, 0o600)
    path.chmod(0o644)
    assert access.cookie_secret() != first
    path.write_text("")
    assert len(access.cookie_secret()) == len(first)
    monkeypatch.setenv("XDG_STATE_HOME", str(path))  # no folder can be made there
    assert access.cookie_secret() != access.cookie_secret()


@pytest.mark.parametrize("host", ["site.example", "127.0.0.1.site.example", "localhost.example:80"])
def test_another_host_name_is_refused(lab, host):
    assert ask(lab, "/setup", None, Host=host, Origin=None)[0] == 400
    assert ask(lab, Host=host, Origin=f"http://{host}")[0] == 400


def test_another_origin_is_refused(lab):
    for origin in ("http://site.example", "null", "http://127.0.0.1:1", None):
        assert ask(lab, Origin=origin)[0] == 403
    assert ask(lab, "/setup", None, Origin="http://site.example")[0] == 403


@pytest.mark.parametrize("path", ["/server.py", "/../server.py", "/%2e%2e/server.py", "/assets"])
def test_only_the_pages_own_files_are_served(lab, path):
    assert ask(lab, path, None)[0] == 404


def test_a_long_request_is_refused_whether_or_not_it_declares_its_length(lab):
    long = b" " * (server.MOST_BYTES + 1)
    assert ask(lab, body=long)[0] == 413
    assert ask(lab, body=iter([long]))[0] == 413
    assert ask(lab, body=SCENE | {"grid": GRID | {"layout": ["." * 40] * 40}})[0] == 200


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{", "line 1"),
        ([], "must be a JSON object"),
        (SCENE | {"grid": GRID | {"layout": ["."] * 41}}, "from 1 to 40 rows"),
        (SCENE | {"grid": GRID | {"layout": ["." * 41]}}, "from 1 to 40 rows"),
        (SCENE | {"grid": GRID | {"layout": []}}, "from 1 to 40 rows"),
        (SCENE | {"grid": GRID | {"layout": [".", ".."]}}, "of one length"),
        (SCENE | {"grid": GRID | {"layout": ["./."]}}, "made of"),
        (SCENE | {"grid": GRID | {"layout": "model.py"}}, "must list the rows"),
        (SCENE | {"discount": 1}, "`discount` must be a number from 0 to 0.999"),
        (SCENE | {"lookahead": 4}, "`lookahead`"),
        (SCENE | {"selected": True}, "`selected`"),
        (SCENE | {"panels": [PANEL] * 3}, "one or two"),
        (SCENE | {"panels": [PANEL | {"algorithm": ["td"]}]}, "`algorithm` must be one of"),
        (SCENE | {"panels": [PANEL | {"step": 10**9}]}, "`step`"),
        (SCENE | {"panels": [PANEL | {"step_size": 0}]}, "`step_size`"),
    ],
)
def test_a_bad_scene_is_refused_by_name(lab, body, words):
    status, text, _ = ask(lab, body=body)
    assert status == 400
    assert words in text


def test_a_busy_port_is_passed_over_unless_it_was_asked_for(lab, monkeypatch, capsys):
    busy = urlsplit(lab).port
    monkeypatch.setattr(server, "USUAL_PORT", busy)
    with server.listen(None) as listener:
        assert listener.getsockname()[1] != busy
    assert run(["lab", "--port", str(busy), "--no-browser"]) == 2
    assert f"Port {busy} is in use" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("gridworld --set layout=" + "." * 101, "up to 100 states, and this model has 101"),
        ("--discount 1", "`discount` must be a number from 0 to 0.999"),
        ("--port 70000", "`port`"),
        ("--minimize", "go with a MODEL"),
    ],
)
def test_the_command_refuses_before_it_listens(arguments, words, capsys):
    assert run(["lab", "--no-browser", *arguments.split()]) == 2
    assert words in capsys.readouterr().err


def test_without_the_extra_it_gives_the_install_command(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "starlette", None)
    assert run(["lab", "--no-browser"]) == 2
    assert 'pip install ".[lab]"' in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_the_command_serves_a_model_until_it_is_interrupted(tmp_path):
    command = [sys.executable, "-m", "banach", "lab", "riverswim", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    env = os.environ | {"XDG_STATE_HOME": str(tmp_path), "BROWSER": "echo"}
    with subprocess.Popen([*command, "--discount", "0.5"], text=True, env=env, **pipes) as process:
        try:
            address, _, opened = (process.stdout.readline().split()[-1] for _ in range(3))
            setup = json.loads(ask(address, "/setup", None)[1])
            page = Path(urlsplit(opened).path)
            assert address.split("=")[1] not in opened
            assert (address in page.read_text(), page.parent.stat().st_mode & 0o077) == (True, 0)
        finally:
            process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert (setup["discount"], setup["graph"]["name"]) == (0.5, "riverswim")
    assert (process.returncode, page.exists()) == (130, False)
