"""A compiler for users' functions that raises where Numba would silently part from Python.

Left alone, Numba reads a variable that was never set as 0. `arithmetic` has the other checks.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

import dis
import re
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from numba.core import ir
from numba.core.analysis import compute_use_defs
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.core.typed_passes import NativeLowering
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import overload

from banach.kernels.runtime.arithmetic import CheckedLower


def _require_set(is_set: Any) -> None:
    if not is_set:
        raise UnboundLocalError("a variable was read before it was set")


@overload(_require_set, jit_options={"forceinline": True})
def _for_any(is_set: Any) -> Any:
    return _require_set


def _assigned(value: Any, scope: Any, place: Any) -> Any:
    return ir.Assign(value, scope.redefine("$guard", place), place)


def _call(guard: Callable[..., None], arguments: list[Any], scope: Any, place: Any) -> list[Any]:
    function = _assigned(ir.Global(guard.__name__, guard, place), scope, place)
    return [function, _assigned(ir.Expr.call(function.target, arguments, (), place), scope, place)]


def _put_aside(code: CodeType) -> Iterator[str]:
    """From Python 3.12, a comprehension moves its variable to the stack, whether set or not."""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "LOAD_FAST_AND_CLEAR":
            yield instruction.argval
        elif isinstance(instruction.argval, CodeType):
            yield from _put_aside(instruction.argval)


def _is_named(variable: Any, name: str) -> bool:
    """Numba numbers a name's later values, and wraps the names of a function that it inlines."""
    return re.fullmatch(rf"(.*_)?{name}([._]\d+)*", variable.name) is not None


def _guarded(
    statement: Any, flags: dict[str, Any], loops: tuple[str, ...], scope: Any
) -> Iterator[Any]:
    """`flags` has a variable that says whether each doubtful one is set."""
    place = statement.loc
    value: Any = getattr(statement, "value", None)
    assigns = isinstance(statement, ir.Assign)
    read = statement.list_vars()
    if assigns:
        read.remove(statement.target)
    moved = assigns and isinstance(value, ir.Var) and statement.target.is_temp
    aside = moved and any(_is_named(value, loop) for loop in loops)
    for variable in () if aside else read:
        if variable.name in flags:
            yield from _call(_require_set, [flags[variable.name]], scope, place)
    yield statement
    if assigns and statement.target.name in flags:
        yield ir.Assign(ir.Const(True, place), flags[statement.target.name], place)


def _read_before_set(blocks: dict[int, Any]) -> set[str]:
    """The variables that some path from the entry reads first."""
    live, assigned = compute_use_defs(blocks)
    count = -1
    while count < (count := sum(map(len, live.values()))):
        for label, block in blocks.items():
            for target in block.terminator.get_targets():
                live[label] |= live[target] - assigned[label]
    return set(live[min(blocks)])


@register_pass(mutates_CFG=False, analysis_only=False)
class _AddGuards(FunctionPass):
    _name = "banach_guards"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        entry = blocks[min(blocks)]
        flags = {
            name: entry.scope.redefine(f"{name}_is_set", entry.loc)
            for name in sorted(_read_before_set(blocks))
            if name[0] != "$"
        }
        known = flags, tuple(_put_aside(state.func_id.code)), entry.scope
        for block in blocks.values():
            block.body = [y for x in block.body for y in _guarded(x, *known)]
        unset = ir.Const(False, entry.loc)
        entry.body[:0] = [ir.Assign(unset, flag, entry.loc) for flag in flags.values()]
        state.func_ir._definitions = build_definitions(blocks)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(NativeLowering):
    _name = "banach_lowering"
    lowering_class = CheckedLower


class StrictCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_AddGuards, InlineClosureLikes)
        pipeline.passes = [
            (_CheckedLowering if kind is NativeLowering else kind, name)
            for kind, name in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
