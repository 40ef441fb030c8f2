"""Every kernel, through NVIDIA's compiler and assembler. Neither needs a GPU."""

import math
import os
from collections import namedtuple
from math import floor
from types import SimpleNamespace

import numba
import numpy as np
import pytest
from elsewhere import road

import banach
from banach.kernels.bellman import elementwise as searching
from banach.kernels.bellman.search import apply_policy
from banach.kernels.bounds import elementwise as bounding
from banach.kernels.bounds.stored import bound_residuals
from banach.kernels.computed import loops
from banach.kernels.computed.loops import survey
from banach.models.computed.device import compiling_for_gpu, on_device
from banach.planning.bellman.cuda import loop_for, map_loop

if not os.environ.get("BANACH_REQUIRE_CUDA"):
    pytest.importorskip("numba_cuda", reason="the extra `cuda` is not installed")

FLOATS, INDICES, FLOAT = numba.float64[::1], numba.uint32[::1], numba.float64
BOUND = FLOATS, FLOATS, INDICES, FLOATS, FLOATS, FLOAT, FLOAT
APPLY = FLOATS, INDICES, FLOATS, FLOAT, FLOAT, FLOAT
ROWS = INDICES, INDICES, INDICES, FLOATS, FLOATS, FLOATS, FLOAT, FLOAT
CAPABILITY = 8, 0


class OnDevice:
    """What the compiler asks of a device array."""

    def __init__(self, array):
        self.__cuda_array_interface__ = array.__array_interface__ | {"version": 3}


@pytest.fixture
def compiled(monkeypatch):
    """All that a first launch does, short of loading the machine code."""
    from numba import cuda
    from numba.cuda import dispatcher
    from numba.cuda.cudadrv import devices

    from banach.kernels.bellman import cuda as gpu

    device, cubins = SimpleNamespace(compute_capability=CAPABILITY), []
    monkeypatch.setattr(dispatcher, "get_current_device", lambda: device)
    monkeypatch.setattr(devices, "get_context", lambda: SimpleNamespace(device=device))
    monkeypatch.setattr(dispatcher._Kernel, "bind", lambda x: cubins.append(x.library.get_cubin()))
    driverless = SimpleNamespace(jit=cuda.jit, to_device=OnDevice)

    def build(kind, loop, *types, library=False):
        kernel = gpu.Kernel(on_device(getattr(gpu, kind)(loop), driverless))
        with gpu.unfused():
            built = kernel._compiled.compile((numba.int64, numba.types.Tuple(types), FLOATS))
        ptx = built.library.get_asm_str()
        assert bytes(cubins.pop().code).startswith(b"\x7fELF")
        assert ".entry" in ptx
        assert "atom." in ptx
        if not library:  # whose exp and log fuse on purpose
            assert "fma.rn.f64" not in ptx
            assert "mul.f64" not in ptx  # the assembler may fuse a product unless it is `mul.rn`
            assert ".f32" not in ptx
        return ptx

    return build


def test_stored_rows(compiled):
    assert "mul.rn.f64" in compiled("spanning", bound_residuals, *ROWS, *BOUND)
    assert "mul.rn.f64" in compiled("spanning", apply_policy, *ROWS[1:], FLOATS, *APPLY)


RULES = [
    function
    for function in (vars(searching) | vars(bounding)).values()
    if getattr(function, "__annotations__", {}).get("return") == searching.Mapped
]


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)
def test_rules(rule, compiled):
    compiled("summarising", map_loop(rule), INDICES, FLOATS, FLOATS, FLOATS, FLOAT, FLOAT)


def with_large_tables():
    """Far more than constant memory holds, in a tuple, with probabilities from a function."""
    tables = np.arange(50_000)[::-1], np.ones((50_000, 2))

    def step(state, action, event):
        return (tables[0][state[0]], action[0]), tables[1][state[0], event] * action[1] + 0.1

    def probability(state, action, event):
        return 0.25 + 0.5 * event

    variables, actions = {"place": 50_000, "mode": 2}, [(0, 0.5), (1, 0.7)]
    return banach.from_step(variables, actions, step, 2, probability=probability)


Tables = namedtuple("Tables", "prices small")


def with_numpy_and_rounding():
    tables = Tables(np.linspace(1, 2, 20_000), np.int8([100, 7]))
    fourth = numba.njit("float64(float64)")(lambda x: x**4)

    def step(state, action):
        x = tables.prices[state]
        reward = np.exp(-x) + np.log(x) * np.sqrt(state) + np.arctan(x) + np.power(x, 1.5)
        reward += np.maximum(x, 1.5) + np.abs(-x) + np.floor(x) + np.rint(x) + np.sign(x)
        reward += np.square(x) + fourth(100_000) * 1e-20 + int(tables.small[action]) * 3
        return math.ceil(state / 3) + floor(x) + math.trunc(x) + round(x), reward

    return banach.from_step(20_000, 2, step)


def test_numpy_and_rounding(compiled):
    loop = loop_for(with_numpy_and_rounding(), survey)
    compiled("surveying", loop, FLOAT, FLOATS, library=True)


MODELS = {
    "road": lambda: road(10),
    "tables": with_large_tables,
    "cube": lambda: banach.problems.pocket_cube(),
    "perishable": lambda: banach.problems.perishable_inventory(),
}


@pytest.mark.parametrize("name", MODELS)
def test_computed_rows(name, compiled):
    model = MODELS[name]()
    compiled("spanning", loop_for(model, loops.bound_residuals), INDICES, FLOAT, *BOUND)
    compiled("spanning", loop_for(model, loops.apply_policy), FLOAT, *APPLY)
    compiled("surveying", loop_for(model, survey), FLOAT, FLOATS)


def test_a_function_that_only_the_cpu_compiles_is_named(compiled):
    def allocating(state, action):
        return state, np.zeros(state + 1).sum()

    model = banach.from_step(3, 1, allocating)
    with pytest.raises(banach.ModelError, match=r"GPU: .*zeros\(int64\)"), compiling_for_gpu():
        compiled("surveying", loop_for(model, survey), FLOAT, FLOATS)
