"""Real ranks, on this machine alone. Run as a script, this file is one of them."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from functools import cache, partial, update_wrapper
from pathlib import Path

import contract
import numpy as np
import pandas as pd
import pytest
from elsewhere import (
    OBJECTIVES,
    SEARCH_PATH,
    assert_exact,
    assert_identical,
    report,
    road,
    small,
    swept,
)

import banach
from banach import Average, Discounted, FiniteHorizon, ModelError, NotConverged, Total
from banach.cli import ranks, run
from banach.formats.archive import parts as archive_parts
from banach.kernels.runtime.mpi import joined
from banach.kernels.runtime.threads import thread_count
from banach.models.split import SplitMDP
from banach.planning.bellman import mpi
from banach.planning.bellman.select import operator_for
from banach.planning.matrix_free import search

TESTS = Path(__file__).parents[1]
MACHINE = TESTS.parent / "examples" / "machine.csv"
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)
SIZE, CHECKS = 3, []
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="MPICH has no wheel for Windows")


def start(size, *arguments, folder):
    loopback = {"UCX_NET_DEVICES": "lo", "FI_TCP_IFACE": "lo"} if sys.platform == "linux" else {}
    environment = os.environ | loopback | {"PYTHONPATH": SEARCH_PATH}
    command = [
        MPIEXEC,
        "-hosts",
        "127.0.0.1",
        "-n",
        str(size),
        sys.executable,
        *map(str, arguments),
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, **pipes)


def finish(process):
    with process:
        try:
            out, err = process.communicate(timeout=900)
        finally:
            process.terminate()
    return process.returncode, out, re.sub(r"First run: compiling.*\n", "", err)


def on_ranks(check):
    CHECKS.append(check)
    return check


@cache
def computed():
    return road(24, cache=True)


def saved(world, model, name="model.banach"):
    world.Barrier()
    if world.rank == 0:
        banach.save(model, name)
    world.Barrier()
    return Path(name)


@on_ranks
def every_objective_gives_the_answer_of_one_process(world):
    for objective in OBJECTIVES:
        found = banach.solve(computed(), objective, comm=world)
        assert_identical(found, swept(computed(), objective))
        split = banach.load(saved(world, computed().store()), comm=world)
        assert_identical(swept(split, objective, comm=world), swept(computed().store(), objective))


@on_ranks
def stored_rows_give_the_exact_answer(world):
    for seed in range(6):  # some have fewer states than there are ranks
        table, model = small(seed)
        split = banach.load(saved(world, model), comm=world)
        assert_exact(banach.solve(split, Discounted(0.5), comm=world), table)
        for objective in (FiniteHorizon(3), (Total(), Total(must_end=True), Average())[seed % 3]):
            found = swept(split if seed % 4 else model, objective, comm=world)
            assert_identical(found, alone := swept(model, objective))
            if world.rank == seed % SIZE:  # the others are not asked
                pd.testing.assert_frame_equal(found.to_frame(), alone.to_frame())
                pd.testing.assert_frame_equal(found.head(1), alone.head(1), check_dtype=False)
                np.testing.assert_array_equal(found.advantages, alone.advantages)
                assert found.best_actions(0) == alone.best_actions(0)
        assert "_stored" not in vars(split)


@on_ranks
def a_rank_reads_only_its_own_rows(world):
    model = banach.from_arrays(np.full((60, 2, 60), 1 / 60), np.ones((60, 2)))
    path, fill, read = saved(world, model), archive_parts.OpenArchive.fill, np.zeros(10**6, bool)

    def watched(archive, array, offset):
        read[offset : offset + array.nbytes] = True
        return fill(archive, array, offset)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(archive_parts.OpenArchive, "fill", watched)
        split = banach.load(path, comm=world)
        solution = banach.solve(split, Discounted(0.5), comm=world)
    assert len(split.share.rows.columns) == model.n_transitions / SIZE
    assert 0.3 < read.sum() / path.stat().st_size < 0.36
    np.testing.assert_allclose(solution.values, 2)


@on_ranks
def loading_can_restate(world):
    path = saved(world, computed().store())
    for changes in ({"terminal": [5, 12, 23]}, {"start": 7}, {"terminal": range(17)}):
        found = swept(banach.load(path, comm=world, **changes), Total(), comm=world)
        alone = swept(banach.load(path, **changes), Total())
        assert_identical(found, alone)
        assert found.start == alone.start
        pd.testing.assert_frame_equal(found.to_frame(), alone.to_frame())


@on_ranks
def damage_in_any_share_is_refused(world):
    path = saved(world, computed().store())
    whole = path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        ends = [member.header_offset for member in archive.infolist()[2:]] + [archive.start_dir]
    for end in ends:
        world.Barrier()
        if world.rank == 0:
            path.write_bytes(whole[: end - 8] + bytes([whole[end - 8] ^ 1]) + whole[end - 7 :])
        world.Barrier()
        with pytest.raises(ModelError, match=r"model\.banach is damaged"):
            banach.load(path, comm=world)


@on_ranks
def the_operator_keeps_its_contract(world):
    with joined(world) as communicator:
        contract.check(partial(operator_for, communicator=communicator))


@on_ranks
def neighbours_swap_only_what_they_read(world):
    for model in (computed(), computed().store()):
        with joined(world) as communicator:
            operator = operator_for(model, 1.0, communicator=communicator)
            operator.narrow()
            assert all(abs(rank - world.rank) == 1 for rank, _ in operator.needed)
            assert all(run.stop - run.start <= 3 for _, run in operator.needed)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(mpi, "_COMPILING_SECONDS", -np.inf)
            assert_identical(swept(model, Total(), comm=world), swept(model, Total()))


@on_ranks
def a_failure_on_one_rank_is_raised_on_all(world):
    class Private(Exception):
        pass

    def interrupt():
        signal.raise_signal(signal.SIGINT)

    def fail(error):
        raise error

    cases = [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: fail(MemoryError()), MemoryError),
        (lambda: fail(Private("cannot be pickled")), (Private, RuntimeError)),
    ]
    for k, (act, kind) in enumerate(cases):
        progress = (lambda _, act=act: act()) if world.rank == k % SIZE else None
        with pytest.raises(kind) as caught:
            banach.solve(computed(), Discounted(0.9), progress=progress, comm=world)
        assert progress or f"Raised on rank {k % SIZE}" in caught.value.__notes__[0]
    progress = (lambda _: interrupt()) if world.rank == 1 else None
    with pytest.raises(banach.Interrupted) as stopped:
        banach.solve(computed(), Discounted(0.9), progress=progress, comm=world)
    assert not stopped.value.solution.converged
    with pytest.raises(ModelError, match="tolerance must be a positive"):
        banach.solve(computed(), Discounted(0.9), -1 if world.rank == 2 else 1, comm=world)
    with pytest.raises(NotConverged, match="float64") as caught:
        banach.solve(computed(), Discounted(0.3), 1e-30, comm=world)
    assert not caught.value.solution.converged
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@on_ranks
def an_interrupt_during_a_wait_reaches_all(world):
    def wait():
        with joined(world) as communicator:
            pids = communicator.collect(os.getpid())
            if communicator.leads:
                time.sleep(0.05)
                os.kill(pids[1], signal.SIGINT)
                time.sleep(0.05)
            while True:
                communicator.agree(False)

    with pytest.raises(KeyboardInterrupt):
        wait()


@on_ranks
def one_ranks_time_limit_stops_all(world):
    found = banach.solve(computed(), Total(), time_limit=1e-9 if world.rank else None, comm=world)
    truth = banach.solve(computed().store(), Total(), method="sweeps").values
    assert not found.converged
    assert ((found.lower <= truth) & (truth <= found.upper)).all()


@on_ranks
def checkpoints_resume_on_any_number_of_ranks(world):
    split = banach.load(saved(world, computed().store()), comm=world)
    cases = [(computed(), computed(), x) for x in OBJECTIVES[::2]]
    cases += [(split, computed().store(), x) for x in (Discounted(0.99), FiniteHorizon(9))]
    for k, (model, whole, objective) in enumerate(cases):
        reports, options = iter(range(3)), {"checkpoint": f"{k}.kept", "checkpoint_every": 1e-9}
        with pytest.raises(StopIteration):
            swept(model, objective, progress=lambda _, r=reports: next(r), comm=world, **options)
        own = shutil.copy(f"{k}.kept", f"{k}.{world.rank}.kept")
        world.Barrier()
        seen, afresh = [], []
        alone = swept(whole, objective, progress=afresh.append)
        assert_identical(
            swept(model, objective, progress=seen.append, comm=world, **options), alone
        )
        assert_identical(swept(whole, objective, checkpoint=own), alone)
        assert len(seen) < len(afresh)


@on_ranks
def separate_solves_stay_separate(world):
    discount = (world.rank + 1) / 4
    model = banach.from_arrays(np.ones((1, 1, 1)), np.ones((1, 1)), axes="sas")
    for _ in range(world.rank + 1):
        found = swept(model, Discounted(discount))
        assert found.values[0] == pytest.approx(1 / (1 - discount))
    with pytest.raises(ModelError, match=r"Ranks 0 and 1 differ in their objective.*leave it out"):
        banach.solve(model, Discounted(discount), comm=world)
    with pytest.raises(ModelError, match="differ in their model"):
        banach.solve(small(world.rank)[1], Discounted(0.5), comm=world)
    group, objective = world.Split(world.rank % 2), Discounted(0.5 + world.rank % 2 / 4)
    assert_identical(swept(computed(), objective, comm=group), swept(computed(), objective))


@on_ranks
def neighbours_share_cores_and_memory(world):
    alone = thread_count()
    with joined(world):
        shared = alone if "NUMBA_NUM_THREADS" in os.environ else max(alone // SIZE, 1)
        assert thread_count() == shared
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("BANACH_MEMORY_GB", str(2 * banach.memory_needed(computed(), Total()) / 1e9))
        with pytest.raises(ModelError, match="3 ranks on this machine needs about"):
            banach.solve(computed(), Total(), comm=world)


def command(world, *arguments):
    """The status, and what this rank printed."""
    with pytest.MonkeyPatch.context() as patch, open(f"said{world.rank}", "w+") as said:
        patch.setattr(sys, "stdout", said)
        patch.setattr(sys, "stderr", said)
        status = run(list(map(str, arguments)), world.size, world.rank)
        said.seek(0)
        return status, re.sub(r"First run: compiling.*\n", "", said.read())


@on_ranks
def the_command_reads_every_source_and_only_rank_0_speaks(world):
    if world.rank == 0:
        Path("road.py").write_text(
            "from elsewhere import SEARCH_PATH, road\nprint('built')\nmodel = road(24, cache=True)"
        )
    path, alone = saved(world, banach.load(MACHINE)), world.Split(world.rank)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SplitMDP, "_stored", None)  # no rank may ask for all the rows
        statuses = []
        for arguments in (
            (MACHINE, "--horizon", 3, "--stages", "--json"),
            (path, "--average", "--start", "worn", "--minimize"),
            (path, "--horizon", 3, "--stages"),
            ("road.py", "--total", "--rows", 3),
            ("gridworld", "--discount", 0.5, "--json"),
            ("missing.csv", "--total"),
            (MACHINE, "--discount", 0.3, "--tolerance", 1e-30, "--rows", 0),
            (MACHINE, "--no-such-option"),
        ):
            found = command(world, "solve", *arguments, "--method", "sweeps")
            statuses.append(found[0])
            if world.rank == 0:
                assert found == command(alone, "solve", *arguments, "--method", "sweeps")
            else:
                assert found == (0, "")
    assert world.rank or statuses == [0, 0, 0, 0, 0, 2, 3, 2]
    assert bool(command(world, "check", MACHINE)[1]) == (world.rank == 0)
    command(world, "solve", MACHINE, "--discount", 0.95, "-o", "solution.banach")
    assert banach.load("solution.banach").start.value == pytest.approx(1579.279)


@on_ranks
def different_commands_run_apart(world):
    status, said = command(world, "solve", MACHINE, "--horizon", world.rank + 1, "--json")
    assert (status, json.loads(said)["objective"]["horizon"]) == (0, world.rank + 1)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    for model in (computed(), computed().store()):  # compile once, and not on each rank
        for objective in OBJECTIVES:
            swept(model, objective).to_frame()
    folder = tmp_path_factory.mktemp("ranks")
    status, _, errors = finish(start(SIZE, __file__, folder=folder))
    assert status == 0, errors
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(SIZE)]


@pytest.mark.parametrize("name", [check.__name__ for check in CHECKS])
@pytest.mark.slow
def test_on_three_ranks(name, outcomes):
    assert not (faults := "".join(outcome[name] for outcome in outcomes)), faults


@pytest.mark.slow
def test_mpiexec_gives_one_answer(tmp_path):
    arguments = "solve", MACHINE, "--discount", 0.95, "--json", "-o", "policy.csv"
    status, out, err = finish(start(4, "-m", "banach", *arguments, folder=tmp_path))
    assert (status, err) == (0, "")
    assert json.loads(out)["start"]["value"] == pytest.approx(1579.279)
    assert list(pd.read_csv(tmp_path / "policy.csv")["action"]) == ["run", "service", "repair"]


@pytest.mark.slow
def test_a_fault_in_the_last_ranks_rows_gives_one_message(tmp_path):
    banach.save(banach.load(MACHINE), path := tmp_path / "model.banach")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    weights = json.loads(members["banach.json"])["record"]["rows"]["weights"]["$array"]
    members[weights] = members[weights][:-8] + np.float64(7).tobytes()
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    status, out, err = finish(start(2, "-m", "banach", "solve", path, "--total", folder=tmp_path))
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert "in state 'broken' sum to" in err


@pytest.mark.slow
def test_ctrl_c_ends_every_rank_and_leaves_the_checkpoint(tmp_path):
    arguments = "--horizon", 10**9, "--tolerance", 1e-3, "--checkpoint", "kept"
    (tmp_path / "swing.csv").write_text(
        "state,action,next_state,probability,reward\na,go,b,1,1\nb,go,a,1,0\n"
    )
    process = start(2, "-m", "banach", "solve", "swing.csv", *arguments, folder=tmp_path)
    while process.poll() is None and not (tmp_path / "kept").exists():
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    status, out, err = finish(process)
    assert status == 130
    assert "Traceback" not in out + err
    assert out.count("surely between") == 1
    assert zipfile.is_zipfile(tmp_path / "kept")


def test_only_a_launchers_own_child_is_a_rank(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "4")
    monkeypatch.setenv("PMI_RANK", "2")
    assert ranks.launch() == (4, 2)
    monkeypatch.setenv("BANACH_MPI", "0")
    assert ranks.launch() == (1, 0)
    monkeypatch.delenv("BANACH_MPI")
    monkeypatch.setenv("PMI_FD", "987")
    assert ranks.launch() == (1, 0)


def test_a_missing_extra_is_said_once(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    assert [run(["solve", "gridworld", "--total"], 2, rank) for rank in range(2)] == [2, 0]
    assert capsys.readouterr().err.count('pip install ".[mpi]"') == 1


if __name__ == "__main__":
    from mpi4py import MPI

    search.PATIENCE = 20
    checks = [update_wrapper(partial(check, MPI.COMM_WORLD), check) for check in CHECKS]
    report(checks, f"{MPI.COMM_WORLD.rank}.json")
