"""The GPU's operator in Numba's simulator. Run as a script, this file is the simulated process."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from fractions import Fraction
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import contract
import numpy as np
import pytest
from elsewhere import OBJECTIVES, SEARCH_PATH, assert_exact, report, road, small, swept

import banach
from banach import Discounted, ModelError
from banach.cli import run
from banach.kernels.bounds import stored as certificate
from banach.kernels.computed.backups import Process, backups
from banach.models.computed.functions import rebuilt
from banach.planning.bellman.select import operator_for

TESTS = Path(__file__).parents[1]
CHECKS = []


def simulated(check):
    CHECKS.append(check)
    return check


@simulated
def every_objective_agrees_with_the_cpu():
    for model in (road(5), road(5).store()):
        for objective in OBJECTIVES:
            found, alone = (
                banach.solve(model, objective, 1e-2, device="cuda"),
                swept(model, objective),
            )
            assert found.converged
            assert ((found.lower <= alone.upper) & (alone.lower <= found.upper)).all()
            assert (found.upper - found.lower <= 2e-2).all()
            if not objective.per_step:  # under Average, every way to the end is as good
                assert dict(found.policy) == dict(alone.policy)


@simulated
def bounds_hold_the_exact_answer():
    for seed in range(3):
        table, model = small(seed)
        assert_exact(banach.solve(model, Discounted(0.5), device="cuda"), table)


@simulated
def the_operator_keeps_its_contract():
    contract.check(partial(operator_for, device="cuda"))


@simulated
def vectors_stay_on_the_device():
    from banach.planning.bellman.cuda import CudaComputedOperator, DeviceVectors

    def traffic(tolerance):
        calls = Counter()

        def counted(method):
            return lambda *given, **named: (
                calls.update([method.__name__]) or method(*given, **named)
            )

        with pytest.MonkeyPatch.context() as patch:
            for owner, name in [
                (DeviceVectors, "put"),
                (DeviceVectors, "fetch"),
                (CudaComputedOperator, "residual_bounds"),
            ]:
                patch.setattr(owner, name, counted(getattr(owner, name)))
            banach.solve(road(4), Discounted(0.5), tolerance, device="cuda")
        return calls["residual_bounds"], calls["put"] + calls["fetch"]

    (few, copies), (many, as_many) = traffic(1.0), traffic(1e-6)
    assert few < many
    assert copies == as_many


@simulated
def the_refusal_knows_the_devices_memory():
    from numba import cuda

    model = road(6)
    with pytest.MonkeyPatch.context() as patch:
        room = SimpleNamespace(free=banach.memory_needed(model, Discounted(0.5)) + 1)
        patch.setattr(
            cuda, "current_context", lambda: SimpleNamespace(get_memory_info=lambda: room)
        )
        assert banach.solve(model, Discounted(0.5), 1, device="cuda").converged
        with pytest.raises(ModelError, match=r"of the GPU's memory, and .* kB is free"):
            banach.solve(model.store(), Discounted(0.5), device="cuda")


@simulated
def the_command_takes_a_device_and_a_checkpoint():
    arguments = ["solve", str(TESTS.parent / "examples" / "machine.csv"), "--discount", "0.95"]
    arguments += ["--checkpoint", "kept", "-o", "found.banach", "--rows", "0"]
    assert run([*arguments, "--device", "cuda", "--tolerance", "10"]) == 0
    assert abs(banach.load("found.banach").start.value - 1579.279) < 10
    assert run([*arguments, "--device", "cpu"]) == 0
    assert banach.load("found.banach").start.value == pytest.approx(1579.279)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("simulator")
    switches = {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_DISABLE_JIT": "1", "PYTHONPATH": SEARCH_PATH}
    subprocess.run([sys.executable, __file__], cwd=folder, env=os.environ | switches, check=True)
    return json.loads((folder / "outcomes.json").read_text())


@pytest.mark.parametrize("name", [check.__name__ for check in CHECKS])
@pytest.mark.slow
def test_in_the_simulator(name, outcomes):
    assert not outcomes[name], outcomes[name]


def test_faulty_requests(monkeypatch):
    model = small(0)[1]
    with pytest.raises(ModelError, match='must be "cpu" or "cuda", not \'gpu\''):
        banach.solve(model, Discounted(0.5), device="gpu")
    with pytest.raises(ModelError, match="'policy_iteration' cannot run on the GPU"):
        banach.solve(model, Discounted(0.5), method="policy_iteration", device="cuda")
    monkeypatch.setitem(sys.modules, "numba_cuda", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install "\.\[cuda\]"'):
        banach.solve(model, Discounted(0.5), device="cuda")


class Fusing:
    """A float64 whose products stay exact, at random, in the sum that uses them."""

    rng = random.Random(0)

    def __init__(self, number, exact=None):
        self.rounded = float(number)
        self.exact = Fraction(self.rounded) if exact is None else exact

    def __float__(self):
        return self.rounded

    def __mul__(self, other):
        product = Fraction(self.rounded) * Fraction(float(other))
        return Fusing(product, product)

    def __add__(self, other, sign=1):
        first, second = self, other if isinstance(other, Fusing) else Fusing(other)
        fused = self.rng.randrange(3)  # an instruction can take in one product, or none
        left = first.exact if fused == 0 else Fraction(first.rounded)
        return Fusing(left + sign * (second.exact if fused == 1 else Fraction(second.rounded)))

    def __sub__(self, other):
        return self.__add__(other, -1)

    def __rsub__(self, other):
        return Fusing(other) - self

    def __truediv__(self, other):
        return Fusing(self.rounded / float(other))

    def __abs__(self):
        return Fusing(abs(self.rounded))

    def __eq__(self, other):
        return self.rounded == float(other)

    def __lt__(self, other):
        return self.rounded < float(other)

    def __gt__(self, other):
        return self.rounded > float(other)

    __radd__, __rmul__, __hash__ = __add__, __mul__, None


@pytest.mark.parametrize("rows", ["computed", "stored"])
def test_the_allowance_holds_however_products_are_fused(rows):
    rng, stored, worst = random.Random(1), rebuilt(certificate._advantage), 0
    for _ in range(300):
        count, discount = rng.choice([1, 2, 5, 20]), rng.choice([0.3, 0.999, 1.0])
        weights = [rng.random() ** 4 for _ in range(count)]
        weights = [weight / sum(weights) for weight in weights]
        level, spread = rng.choice([0, 1, 1e9]), rng.choice([1e-6, 1, 1e3])
        here, *values = (level + spread * rng.uniform(-1, 1) for _ in range(count + 1))
        reward = rng.choice([0.0, rng.uniform(-1, 1), (1 - discount) * here])
        mean = sum(Fraction(p) * Fraction(v) for p, v in zip(weights, values, strict=True))
        mean /= sum(map(Fraction, weights))
        truth = Fraction(reward) + Fraction(discount) * mean - Fraction(here)

        weights, values = list(map(Fusing, weights)), list(map(Fusing, values))
        here, discount, reward = Fusing(here), Fusing(discount), Fusing(reward)
        if rows == "stored":
            row = np.array([0, count]), np.arange(count), weights, 0
            middle, error = stored(*row, reward, abs(reward), discount, 1 - discount, values, here)
        else:
            weight, step = lambda _, __, e, w=weights: w[e], lambda _, __, e, r=reward: (e, r)
            process = Process(count, 1, count, False, None, int, None, None, None, weight, step)
            advantage = backups(process, lambda function, reorder=False: function).advantage
            middle, error = advantage(0, 0, values, here, discount, 1.0)
        assert float(middle - error) <= truth <= float(middle + error)
        worst = max(worst, abs(Fraction(float(middle)) - truth) / Fraction(float(error)))
    assert worst > 0.01  # rounding did occur


if __name__ == "__main__":
    report(CHECKS, "outcomes.json")
