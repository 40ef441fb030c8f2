"""What only a real process shows."""

import json
import os
import signal
import subprocess
import sys
import time

import numba
import pytest

import banach
from banach.cli.feedback import announcing_compilation, progress_bar
from banach.kernels.runtime.jit import kernel
from banach.planning.budget import Progress

BANACH = [sys.executable, "-m", "banach"]
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals")


@pytest.mark.parametrize("arguments", [["--help"], ["solve", "--help"], ["--version"]])
@pytest.mark.slow
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "banach", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "banach" in result.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pandas", "scipy"}


@posix_only
@pytest.mark.slow
def test_ctrl_c_ends_even_code_that_ignores_it_and_leaves_no_draft(tmp_path):
    (tmp_path / "stubborn.py").write_text(
        "import time\n"
        "from banach.formats.atomic import replacing\n"
        "with replacing('policy.csv'):\n"
        "    while True:\n"
        "        try:\n"
        "            print('busy', flush=True)\n"
        "            time.sleep(60)\n"
        "        except KeyboardInterrupt:\n"
        "            pass\n"
    )
    with subprocess.Popen(
        [*BANACH, "solve", "stubborn.py", "--total"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        # A test run started in the background would otherwise pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stderr.readline() == b"busy\n"
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130
        finally:
            process.kill()
    assert os.listdir(tmp_path) == ["stubborn.py"]


@posix_only
@pytest.mark.slow
def test_a_closed_pipe_is_quiet_and_the_file_is_still_written(tmp_path):
    banach.solve(banach.problems.riverswim(), banach.Discounted(0.9)).to_frame()  # compiles here
    reader, writer = os.pipe()
    os.close(reader)
    command = [*BANACH, "solve", "riverswim", "--discount", "0.9", "-o", "policy.csv"]
    result = subprocess.run(command, cwd=tmp_path, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert [line for line in result.stderr.splitlines() if "compiling" not in line] == []
    assert (tmp_path / "policy.csv").exists()


@pytest.mark.slow
def test_compiling_is_announced_once(capsys, monkeypatch, tmp_path):
    def one():
        return 1

    def two():
        return 2

    announcing_compilation(lambda: numba.njit(one)())()  # a user's function is never kept
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    kernels = [kernel(one), kernel(two)]
    command = announcing_compilation(lambda: [each() for each in kernels])
    command()
    assert capsys.readouterr().err.count("compiling") == 1
    command()
    assert capsys.readouterr().err == ""


def test_the_bar_shows_the_gap_on_a_terminal_only(capsys, monkeypatch):
    with progress_bar() as show:
        assert show is None
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("FORCE_COLOR", "1")
    with progress_bar() as show:
        show(Progress(0.1, 7.0, 0.01))
        assert capsys.readouterr().err == ""
        show(Progress(0.5, 0.00123, 2.0))
    out, err = capsys.readouterr()
    assert out == ""
    assert "50%" in err
    assert "gap 1.2e-03" in err


@posix_only
@pytest.mark.slow
def test_ctrl_c_shows_the_bounds_so_far_and_writes_the_file(tmp_path):
    (tmp_path / "swing.csv").write_text(
        "state,action,next_state,probability,reward\na,go,b,1,1\nb,go,a,1,0\n"
    )
    arguments = "--horizon", "1000000000", "--checkpoint", "kept", "-o", "policy.csv", "--json"
    with subprocess.Popen(
        [*BANACH, "solve", "swing.csv", *arguments], cwd=tmp_path, stdout=subprocess.PIPE
    ) as process:
        while process.poll() is None and not (tmp_path / "kept").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        answer = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, answer["converged"]) == (130, False)
    assert answer["start"]["lower"] <= 5e8 <= answer["start"]["upper"]
    assert len((tmp_path / "policy.csv").read_text().splitlines()) == 3
