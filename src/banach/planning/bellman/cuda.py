"""The Bellman operator on a GPU. docs/parallel.md describes it."""

import os
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from banach.errors import ModelError
from banach.extras import require
from banach.kernels.bellman.elementwise import map_states
from banach.kernels.bellman.search import apply_policy
from banach.kernels.bounds.stored import bound_residuals
from banach.kernels.computed import loops
from banach.kernels.computed.backups import backups
from banach.kernels.computed.loops import survey
from banach.kernels.runtime.jit import filled
from banach.models.computed.checking import ModelStats
from banach.models.computed.device import compiling_for_gpu, on_device
from banach.models.computed.model import ComputedMDP
from banach.models.memory import in_words
from banach.planning.bellman.computed import ANY_ACTION, ComputedOperator
from banach.planning.bellman.protocol import Elementwise, Iterate, Pay, Span, Summary, Vector
from banach.planning.bellman.sparse import SparseOperator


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


def map_loop(function: Elementwise) -> Callable[..., Any]:
    return filled(map_states, {"function": function})


def _kernel(kind: str, loop: Callable[..., Any]) -> Any:
    gpu = _gpu()
    return gpu.Kernel(on_device(getattr(gpu, kind)(loop), gpu.cuda))


@cache
def _map_kernel(function: Elementwise) -> Any:
    return _kernel("summarising", map_loop(function))


@cache
def _stored_kernels() -> tuple[Any, Any]:
    return _kernel("spanning", bound_residuals), _kernel("spanning", apply_policy)


class DeviceVectors:
    """A `VectorSpace` of device arrays."""

    def __init__(self) -> None:
        self._cuda = _gpu().cuda

    def put(self, array: NDArray[Any]) -> Vector:
        return self._cuda.to_device(array)

    def fetch(self, vector: Vector) -> NDArray[Any]:
        array: NDArray[Any] = vector.copy_to_host()
        return array

    def map(
        self, function: Elementwise, policy: Vector, xyz: tuple[Vector, ...], a: float, b: float
    ) -> Summary:
        least, *others = _map_kernel(function)(len(policy), policy, *xyz, float(a), float(b))
        return Summary(-least, *others)

    def require_room(self, needed: int, n_states: int) -> None:
        context = self._cuda.current_context()
        if pending := getattr(context, "deallocations", None):  # of earlier solves
            pending.clear()
        if needed > (free := context.get_memory_info().free):
            raise ModelError(
                f"Solving {n_states:,} states needs about {in_words(needed)} of the GPU's "
                f"memory, and {in_words(free)} is free. Solve it on the CPU or under MPI, or give "
                "it fewer states. A model from banach.from_step stores no transitions."
            )


class _CudaOperator:
    """A `BellmanOperator` that runs the kernels of one on the CPU, and has its codes."""

    def __init__(self, host: SparseOperator | ComputedOperator, needed: int) -> None:
        self.n_states, self.discount, self.stats = host.n_states, float(host.discount), host.stats
        self.diameter, self.decode, self.vectors = host.diameter, host.decode, DeviceVectors()
        self.vectors.require_room(needed, self.n_states)

    def _span(self, kernel: Any, *arguments: Any) -> Span:
        least, greatest, *_ = kernel(self.n_states, *arguments)
        return Span(-least, greatest)


class CudaSparseOperator(_CudaOperator):
    def __init__(self, host: SparseOperator, vector_bytes: int) -> None:
        *arrays, discount, stop = host.kernel_arguments()
        distinct = {id(array): array for array in arrays}
        super().__init__(host, vector_bytes + sum(array.nbytes for array in distinct.values()))
        placed = {key: self.vectors.put(array) for key, array in distinct.items()}
        self._model = *(placed[id(array)] for array in arrays), discount, stop
        self._bound, self._apply = _stored_kernels()

    def residual_bounds(
        self, iterate: Iterate, *, paid: bool = True, optimistic: bool = False
    ) -> Span:
        return self._span(self._bound, *self._model, *iterate.arguments(float(paid), optimistic))

    def apply_policy(self, iterate: Iterate, out: Vector, stride: float, pay: Pay) -> Span:
        vectors = iterate.values, iterate.values, iterate.policy, out
        return self._span(self._apply, *self._model[1:], *vectors, *pay, stride)


class CudaComputedOperator(_CudaOperator):
    def __init__(self, host: ComputedOperator, vector_bytes: int) -> None:
        super().__init__(host, vector_bytes)
        model = host.model
        self._sign, self._choices = model.sign, self.vectors.put(ANY_ACTION)
        if model not in _compiled:
            _compiled[model] = _compile(model)
        self.stats, self._bound, self._apply = _compiled[model]

    def residual_bounds(
        self, iterate: Iterate, *, paid: bool = True, optimistic: bool = False
    ) -> Span:
        arguments = iterate.arguments(self._sign * paid, optimistic)
        return self._span(self._bound, self._choices, self.discount, *arguments)

    def apply_policy(self, iterate: Iterate, out: Vector, stride: float, pay: Pay) -> Span:
        vectors, manner = (
            (iterate.values, iterate.policy, out),
            (self._sign * pay.rewards, pay.sizes),
        )
        return self._span(self._apply, self.discount, *vectors, *manner, stride)


_compiled: WeakKeyDictionary[ComputedMDP, tuple[ModelStats, Any, Any]] = WeakKeyDictionary()


def _compile(model: ComputedMDP) -> tuple[ModelStats, Any, Any]:
    """The model's rewards as the GPU computes them, and the kernels of its two sweeps."""
    # The CPU has checked the indices, which a GPU does not. But exp or log may round otherwise.
    with compiling_for_gpu():
        kernel = _kernel("surveying", loop_for(model, survey))
        loss, gain, best, faulty = kernel(
            len(model.states), model.sign, DeviceVectors().put(np.zeros(1))
        )
    if faulty >= 0:
        raise ModelError(
            f"In state {model.states[int(faulty)]!r} the model's functions give a faulty "
            "outcome on the GPU, and not on the CPU. Functions such as exp and log may differ "
            "there in the last digit. Clip the next state with min and max."
        )
    templates = loops.bound_residuals, loops.apply_policy
    bound, apply = (_kernel("spanning", loop_for(model, template)) for template in templates)
    return model.survey._replace(least=-loss, greatest=gain, best=best), bound, apply
