"""The home on a GPU. docs/parallel.md describes it."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.extras import require
from banach.kernels.bellman import sweeps
from banach.kernels.computed import loops
from banach.kernels.computed.backups import backups
from banach.kernels.computed.survey import survey
from banach.kernels.runtime.jit import filled
from banach.models.computed.checking import ModelStats
from banach.models.computed.device import compiling_for_gpu, on_device
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.models.memory import in_words
from banach.planning.bellman.computed import ComputedHome
from banach.planning.bellman.protocol import Pay, Rule, Span, Vector
from banach.planning.sweeps.stored import StoredHome


def _gpu() -> Any:
    """`banach.kernels.bellman.cuda`, if there is anything for it to run on."""
    if os.environ.get("NUMBA_ENABLE_CUDASIM", "0") == "0":
        require("numba_cuda", "cuda")
    gpu = import_module("banach.kernels.bellman.cuda")
    if not gpu.cuda.is_available():
        raise ModelError(
            "No NVIDIA GPU with a working driver was found; `numba -s` shows what is missing. "
            'To solve on the CPU, leave out device="cuda" or --device.'
        )
    return gpu


def _plain(function: Callable[..., Any], /, reorder: bool = False) -> Any:
    return function


def loop_for(model: ComputedMDP, template: Callable[..., Any]) -> Callable[..., Any]:
    """One of `kernels.computed.loops` around a model's functions, none of them compiled yet."""
    process = model.definition.process(_plain)
    return filled(template, process._asdict() | backups(process, _plain)._asdict())


def rule_loop(rule: Rule) -> Callable[..., Any]:
    return filled(loops.apply_rule, {"rule": rule})


def _kernel(kind: str, loop: Callable[..., Any]) -> Any:
    gpu = _gpu()
    return gpu.Kernel(on_device(getattr(gpu, kind)(loop), gpu.cuda))


@cache
def _rule_kernel(rule: Rule) -> Any:
    return _kernel("marking", rule_loop(rule))


@cache
def _stored_kernels() -> tuple[Any, Any]:
    return _kernel("spanning", sweeps.bound_states), _kernel("spanning", sweeps.follow_states)


class CudaHome:
    """Vectors are device arrays. Choices have the codes of the CPU's home for the same model."""

    leads = True

    def __init__(self, model: MDP, vector_bytes: int) -> None:
        self._cuda, self.n_states = _gpu().cuda, len(model.states)
        self._rows: list[Any] = []
        if isinstance(model, ComputedMDP):
            self._require_room(vector_bytes)
            self.breadth, self._sign = ComputedHome(model).breadth, model.sign
            self.survey = self._surveyed(model)
            self._bound = _kernel("spanning", loop_for(model, loops.bound_states))
            self._follow = _kernel("spanning", loop_for(model, loops.follow_states))
            return
        first_pair, rows, rewards, sizes = model.dynamics
        arrays: list[Any] = [first_pair, *rows, rewards, *([] if sizes is None else [sizes])]
        self._require_room(vector_bytes + sum(array.nbytes for array in arrays))
        here = StoredHome(model)
        self.breadth, self._sign, self.survey = here.breadth, 1.0, here.survey
        self._rows = list(map(self.put, arrays))
        self._rows += self._rows[-1:] * (sizes is None)
        self._bound, self._follow = _stored_kernels()

    def _require_room(self, needed: int) -> None:
        context = self._cuda.current_context()
        if pending := getattr(context, "deallocations", None):  # of earlier solves
            pending.clear()
        if needed > (free := context.get_memory_info().free):
            raise ModelError(
                f"Solving {self.n_states:,} states needs about {in_words(needed)} of the GPU's "
                f"memory, and {in_words(free)} is free. Solve it on the CPU or under MPI, or give "
                "it fewer states. A model from banach.from_step stores no transitions."
            )

    def _surveyed(self, model: ComputedMDP) -> ModelStats:
        """The CPU checks indices, which a GPU does not. A GPU's exp or log may round otherwise."""
        stats = model.survey
        with compiling_for_gpu():
            kernel = _kernel("surveying", loop_for(model, survey))
            loss, gain, best, faulty = kernel(self.n_states, model.sign, self.put(np.zeros(1)))
        if faulty >= 0:
            raise ModelError(
                f"In state {model.states[int(faulty)]!r} the model's functions give a faulty "
                "outcome on the GPU, and not on the CPU. Functions such as exp and log may differ "
                "there in the last digit. Clip the next state with min and max."
            )
        return stats._replace(least=-loss, greatest=gain, best=best)

    def agree(self, wish: bool) -> bool:
        return wish

    def put(self, array: NDArray[Any]) -> Vector:
        return self._cuda.to_device(array)

    def fetch(self, vector: Vector) -> NDArray[Any]:
        array: NDArray[Any] = vector.copy_to_host()
        return array

    def bound(
        self,
        values: Vector,
        policy: Vector,
        below: Vector,
        above: Vector,
        discount: float,
        *,
        fixed: bool = False,
        paid: bool = True,
        anchored: bool = True,
    ) -> Span:
        manner = float(discount), self._sign * paid, fixed, anchored
        arguments = values, policy, below, above, *manner
        least, greatest, *_ = self._bound(self.n_states, *self._rows, *arguments)
        return Span(-least, greatest)

    def follow(
        self,
        values: Vector,
        policy: Vector,
        out: Vector,
        discount: float,
        *,
        stride: float = 1.0,
        pay: Pay = Pay.REWARDS,
    ) -> Span:
        paid, sizes = pay.value
        arguments = values, policy, out, float(discount), self._sign * paid, sizes, float(stride)
        least, greatest, *_ = self._follow(self.n_states, *self._rows[1:], *arguments)
        return Span(-least, greatest)

    def each(
        self, rule: Rule, policy: Vector, x: Vector, y: Vector, z: Vector, a: float, b: float
    ) -> tuple[float, float, float]:
        first, second, third, _ = _rule_kernel(rule)(
            self.n_states, policy, x, y, z, float(a), float(b)
        )
        return first, second, third
