import os
import subprocess
import sys
import time

import numpy as np
import pytest

import banach
from banach import Average, Discounted, FiniteHorizon, ModelError, Total


class Killed(Exception):
    pass


def killer(rounds):
    left = iter(range(rounds))

    def progress(_):
        if next(left, None) is None:
            raise Killed

    return progress


@pytest.mark.parametrize(
    ("model", "objective"),
    [
        (banach.problems.inventory, Discounted(0.99)),
        (banach.problems.inventory, Average()),
        (banach.problems.inventory, FiniteHorizon(12)),
        (banach.problems.gridworld, Total()),
        (banach.problems.gridworld, FiniteHorizon(12)),
        (lambda: banach.problems.gridworld(step_reward=0), Discounted(0.9)),
    ],
)
def test_a_solve_stopped_again_and_again_gives_the_same_bits(model, objective, tmp_path):
    model, path = model(), tmp_path / "progress"
    whole, stops = banach.solve(model, objective, method="sweeps"), 0
    while True:
        try:
            saving = {"checkpoint": path, "checkpoint_every": 1e-9}
            resumed = banach.solve(model, objective, progress=killer(2), **saving)
            break
        except Killed:
            stops += 1
    again = banach.solve(model, objective, checkpoint=path, progress=killer(0))
    assert stops > 0
    for solution in (resumed, again):
        assert solution.to_frame().equals(whole.to_frame())
        assert solution.method == whole.method
    if isinstance(objective, FiniteHorizon):
        assert all(resumed.policy.at(k) == whole.policy.at(k) for k in range(1, 13))


def test_a_time_limit_and_a_tighter_tolerance_go_on_from_the_file(tmp_path):
    model, path = banach.problems.inventory(), tmp_path / "progress"
    assert not banach.solve(model, Discounted(0.99), None, 1e-9, checkpoint=path).converged
    banach.solve(model, Discounted(0.99), 1.0, checkpoint=path)
    fine = banach.solve(model, Discounted(0.99), 1e-7, checkpoint=path)
    assert fine.values == pytest.approx(
        banach.solve(model, Discounted(0.99), 1e-7).values, abs=2e-7
    )


def test_any_other_file_is_refused_and_left_alone(tmp_path):
    model, path = banach.problems.inventory(), tmp_path / "progress.banach"
    banach.solve(model, FiniteHorizon(3), checkpoint=path)

    def refused(message, *problem):
        before = path.read_bytes()
        with pytest.raises(ModelError, match=message):
            banach.solve(*problem, checkpoint=path)
        assert path.read_bytes() == before

    refused("another model", banach.problems.inventory(demand=3.5), FiniteHorizon(3))
    refused(r"another objective: FiniteHorizon\(horizon=3", model, Average())
    refused("another set of final values", model, FiniteHorizon(3, final_values={0: 1}))
    path.write_bytes(path.read_bytes()[:-40])
    refused("damaged", model, FiniteHorizon(3))
    banach.save(model, path)
    refused("holds a saved mdp", model, FiniteHorizon(3))
    with pytest.raises(ModelError, match="no folder"):
        banach.solve(model, Average(), checkpoint=tmp_path / "none" / "progress")
    with pytest.raises(ModelError, match="keeps no checkpoint"):
        banach.solve(model, Discounted(0.9), method="policy_iteration", checkpoint=path)


@pytest.mark.slow
def test_the_command_line_survives_being_killed(tmp_path):
    path, output = tmp_path / "progress", tmp_path / "policy.csv"
    expected = banach.solve(banach.problems.perishable_inventory(), FiniteHorizon(100))
    command = [sys.executable, "-m", "banach", "solve", "perishable_inventory", "--horizon", "100"]
    command += ["--checkpoint", path, "-o", output, "--checkpoint-every"]
    with subprocess.Popen([*command, "1e-9"], stdout=subprocess.DEVNULL) as process:
        while not path.exists() and process.poll() is None:
            time.sleep(0.001)
        process.kill()
    stale = tmp_path / ".banach-left"
    stale.mkdir()
    (stale / path.name).write_bytes(b"half a checkpoint")
    subprocess.run([*command, "60"], check=True, stdout=subprocess.DEVNULL)
    lines = output.read_text(encoding="utf-8-sig").splitlines()[1:]
    assert np.array_equal([float(line.split(",")[3]) for line in lines], expected.values)
    assert not stale.exists()
    assert {path.name, output.name} <= set(os.listdir(tmp_path))
