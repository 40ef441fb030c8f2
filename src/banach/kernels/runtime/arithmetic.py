"""Machine code that raises wherever its arithmetic might not be Python's.

The checks are added after typing, and change no value. So where none fails, the same function
compiled without them gives the same result.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators, disable-error-code="attr-defined"

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir as llvm  # type: ignore[import-untyped]
from numba.core import cgutils, ir, lowering, types
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.np.numpy_support import as_dtype, from_dtype

from banach.kernels.runtime.dataflow import is_undefined, maybe_numpy, maybe_unset, name_of

_WIDE, _REAL = llvm.IntType(128), llvm.DoubleType()
_EXACT_FLOATS = -(2**53), 2**53

# Each operation on 128 bits, where no operands of 64 can overflow.
_WIDE_RESULTS: dict[str, Callable[..., Any]] = {
    "add": lambda build, a, b: build.add(a, b),
    "sub": lambda build, a, b: build.sub(a, b),
    "mul": lambda build, a, b: build.mul(a, b),
    "square": lambda build, a: build.mul(a, a),
    "lshift": lambda build, a, b: build.shl(a, b),
    "neg": lambda build, a: build.neg(a),
    "invert": lambda build, a: build.not_(a),
    "abs": lambda build, a: build.select(build.icmp_signed("<", a, _WIDE(0)), build.neg(a), a),
    "floordiv": lambda build, a, b: build.select(
        build.icmp_signed("==", b, _WIDE(-1)), build.neg(a), _WIDE(0)
    ),
}
_SYNONYMS = {
    "subtract": "sub",
    "multiply": "mul",
    "power": "pow",
    "negative": "neg",
    "absolute": "abs",
    "left_shift": "lshift",
    "right_shift": "rshift",
    "floor_divide": "floordiv",
    "divmod": "floordiv",
}
_ORDERING = "min", "max", "sorted"
_ROUNDING = "round", "floor", "ceil", "trunc"
_COMPARISONS = "lt", "le", "gt", "ge", "eq", "ne"
_EXACTLY_ROUNDED = "add", "sub", "mul", "truediv", "neg", "abs"
_ON_ARRAYS = *_WIDE_RESULTS, *_COMPARISONS, "truediv", "pow", "clip"
_TRUTHS = "truth values from NumPy are added or subtracted. Put int() round each"
_FLOAT32 = "a float32 is not rounded as NumPy rounds it"


class WrongInPythonToo(ArithmeticError):
    """Python is no remedy, since the numbers are NumPy's or their types were declared."""


class WrongInNumPyToo(ArithmeticError):
    """Python is a remedy only if no operand came, by whatever way, from an array."""


def _sum_of_sizes(numbers: Any) -> float:
    total = 0.0
    for number in numbers:
        total += abs(np.float64(number))
    return total


def _product_of_sizes(numbers: Any) -> float:
    total = 1.0
    for number in numbers:
        total *= max(abs(np.float64(number)), 1.0)
    return total


def _power(base: float, exponent: int) -> float:
    return base**exponent if exponent >= 0 or abs(base) == 1 else math.nan


def _rounds_alike(x: float, digits: int) -> bool:
    """Numba scales before it rounds, which can make a tie of what was not one."""
    scale = 10.0 ** abs(digits)
    if digits < 0:
        return digits > -23 and (x / scale % 1 != 0.5 or x % scale == scale / 2)
    return digits < 23 and (x * scale % 1 != 0.5 or x * 2.0 ** (digits + 1) % 1 == 0)


def _is_float(kind: Any) -> bool:
    return isinstance(kind, types.Float)


def _limits(kind: Any) -> tuple[int, int]:
    return kind.minval, kind.maxval


class _CheckedLower(lowering.Lower):
    def lower_function_body(self) -> Any:
        self._function = function = self.func_ir.func_id.func
        self._declared = hasattr(function, "declared")  # then Python runs it compiled too
        self._maybe_numpy = maybe_numpy(self.func_ir, self.fndesc.typemap)
        self._numpy: dict[str, Any] = {}  # a number's type in Python; None if it is not NumPy's
        self._is_set = {
            name: cgutils.alloca_once_value(self.builder, cgutils.false_bit)
            for name in sorted(maybe_unset(self.func_ir))
        }
        return super().lower_function_body()

    def lower_inst(self, statement: Any) -> None:
        build, value = self.builder, getattr(statement, "value", None)
        target = statement.target.name if isinstance(statement, ir.Assign) else None
        is_set = cgutils.bool_t(not is_undefined(value))
        if target and isinstance(value, ir.Var) and value.name in self._is_set:
            is_set = build.load(self._is_set[value.name])  # Numba adds copies of its own
        elif not isinstance(statement, ir.Del):
            read = statement.list_vars()
            if target:
                read.remove(statement.target)
            for flag in filter(None, (self._is_set.get(x.name) for x in read)):
                self._require(build.load(flag), "a variable is read before it is set")
        if isinstance(statement, ir.Return) and statement.value.name in self._maybe_numpy:
            self._function.returns_numpy = not self._declared
        super().lower_inst(statement)
        if target in self._is_set:
            build.store(is_set, self._is_set[target])

    def lower_assign(self, kind: Any, statement: Any) -> Any:
        value, target = statement.value, statement.target.name
        form = value.op if isinstance(value, ir.Expr) else None
        if isinstance(value, ir.Var) or form == "cast":
            source = value.value if form else value
            self._check_conversion(source, kind, exactly=True)
            if source.name in self._numpy and type(kind) is type(self.typeof(source.name)):
                self._numpy[target] = self._numpy[source.name]
        elif form in ("build_list", "build_set"):
            for item in value.items:
                self._check_conversion(item, kind.dtype, exactly=True)
        elif form in ("getitem", "static_getitem"):
            container = self.typeof(value.value.name)
            self._require(not isinstance(container, types.NumpyFlatType), "`flat` has no checks")
            if isinstance(container, types.Array) and isinstance(kind, types.Number):
                self._numpy[target] = kind
        elif form in ("binop", "inplace_binop", "unary", "call"):
            return self._lower_operation(kind, statement)
        return super().lower_assign(kind, statement)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        kind = self.typeof(target.name)
        self._check_conversion(value, getattr(kind, "dtype", None), isinstance(kind, types.List))
        return super().lower_setitem(target, index, value, signature)

    def _lower_operation(self, kind: Any, statement: Any) -> Any:
        call, signature = statement.value, self.fndesc.calltypes[statement.value]
        target, (function, operands) = statement.target.name, self._called(call)
        if function is None:
            return self._lower_call(kind, statement, operands)
        name = "around" if function is np.round else getattr(function, "__name__", str(function))
        name = _SYNONYMS.get(name, name.removeprefix("array."))
        self._require(name != "mark_try_block", "`try` would hide a fault from the checks")
        converted = call.args if call.op == "call" else operands if name == "contains" else ()
        for operand, to in zip(converted, signature.args, strict=False):
            self._check_conversion(operand, to, exactly=isinstance(to, types.Integer))
        if name == "float":
            self._numpy[target] = None
        elif not self._declared:
            self._check_truths(name, operands)
            self._check_float32(name, operands, kind)
            self._check_arrays(name, operands, kind)
        numbers = [x for operand in operands for x in self._numbers(operand)]
        result = signature.return_type
        of_numpy = isinstance(function, np.ufunc)
        keeps_type = of_numpy or call.op != "call" or name in ("pow", "abs", "min", "max")
        if isinstance(result, types.Integer) and keeps_type:
            if dtypes := [as_dtype(x) for x in map(self._numpy_type, operands) if x is not None]:
                narrow = from_dtype(np.result_type(*dtypes))
                result = narrow if isinstance(narrow, types.Integer) else result
                for operand in () if name in _ORDERING else operands:
                    self._check_conversion(operand, result)
            if dtypes or of_numpy:
                self._numpy[target] = result
        error: type[Exception] = ArithmeticError
        if of_numpy or name in ("pow", "lshift"):  # NumPy's other operators warn of overflow
            error = WrongInPythonToo if self._numpy.get(target) else WrongInNumPyToo
        self._check_operands(name, numbers, result, error)
        if operands and name in ("sum", "prod", *_ORDERING):
            self._check_items(name, operands[0], result)
        found = super().lower_assign(kind, statement)
        if function is np.power and isinstance(kind, types.Integer):  # computed in floats
            exact = self._within(self._wide(kind, found), *_EXACT_FLOATS)
            self._require(exact, "`np.power` gives an integer past 2**53")
        of_math = name == "pow" or getattr(function, "__module__", "") == "math"
        if isinstance(kind, types.Float) and (of_math or of_numpy):
            self._check_domain(name, numbers, self._real(kind, found), may_overflow=of_numpy)
        return found

    def _called(self, call: Any) -> tuple[Any, list[Any]]:
        """An operation and its operands. It is None for a cast, or a function of the user's."""
        if call.op != "call":
            operands = [call.value] if call.op == "unary" else [call.lhs, call.rhs]
            return call.immutable_fn if call.op == "inplace_binop" else call.fn, operands
        callee = self.typeof(call.func.name)
        operands = [*call.args, *(value for _, value in call.kws), *filter(None, [call.vararg])]
        for kind in (callee, *(self.typeof(operand.name) for operand in operands)):
            if isinstance(kind, types.Dispatcher):
                has_checks = "boundscheck" in kind.dispatcher.targetoptions
                self._require(has_checks, "a function that is made inside another has no checks")
        if isinstance(callee, types.BoundFunction):
            operands.insert(0, call.func)
        library = isinstance(callee, types.Function | types.BoundFunction)
        return callee.typing_key if library else None, operands

    def _lower_call(self, kind: Any, statement: Any, operands: list[Any]) -> Any:
        """Of a cast, or of a function that has checks of its own."""
        call, target = statement.value, statement.target.name
        callee, wanted = self.typeof(call.func.name), self.fndesc.calltypes[call].args
        if isinstance(callee, types.NumberClass):
            wanted = [kind]  # `int` has been replaced by `np.int64`, but is read by its own name
            self._numpy[target] = None if name_of(self.func_ir, call) == "int" else kind
        elif isinstance(callee, types.Dispatcher):
            function = callee.dispatcher.py_func
            if hasattr(function, "declared"):
                self._numpy[target] = None
            elif hasattr(function, "adds_truths"):
                self._function.adds_truths = True
                self._require(not self._any_numpy(operands), _TRUTHS)
        for operand, to in zip(call.args, wanted, strict=False):
            self._check_conversion(operand, to)
        return super().lower_assign(kind, statement)

    def _check_truths(self, name: str, operands: list[Any]) -> None:
        """`~True` is -2 and `True + True` is 2, but for NumPy they are False and True."""
        if not all(isinstance(self.typeof(x.name), types.Boolean) for x in operands):
            return
        if name == "invert":
            self._require(self._any_numpy(operands), "`~` is given True or False. Use `not`")
        elif name == "add" and self._any_numpy(operands):
            both = self.builder.and_(*(self.loadvar(x.name) for x in operands))
            self._require(self.builder.not_(both), _TRUTHS)
        elif name == "add":
            self._function.adds_truths = True
        elif name in ("sub", "neg"):
            self._require(not all(self._any_numpy([x]) for x in operands), _TRUTHS)

    def _check_float32(self, name: str, operands: list[Any], result: Any) -> None:
        """NumPy rounds a Python number that meets a float32, and Numba widens the float32."""
        kinds = [leaf for x in operands for leaf in _leaves(self.typeof(x.name))]
        if types.float32 not in kinds or name in ("isnan", "isinf", "isfinite", *_ROUNDING[1:]):
            return
        narrow = [x for x in operands if self._numpy_type(x) == types.float32]
        wide = [x for x in operands if self._numpy_type(x) in (types.float64, types.int64)]
        if name in _COMPARISONS and len(kinds) == len(operands):
            for operand in operands if narrow and not wide else ():
                self._check_conversion(operand, types.float32, exactly=True)
        elif result == types.float32:
            self._require(name in _EXACTLY_ROUNDED and narrow == operands, _FLOAT32)
        else:
            widened = not narrow or (bool(wide) and name in _EXACTLY_ROUNDED)
            self._require(widened and len(kinds) == len(operands), _FLOAT32)

    def _check_arrays(self, name: str, operands: list[Any], result: Any) -> None:
        """Numba and NumPy give whole arrays the same types only if those have 64 bits."""
        if not isinstance(result, types.Array) or name not in _ON_ARRAYS:
            return
        kinds = [types.unliteral(self.typeof(x.name)) for x in operands]
        items = {getattr(kind, "dtype", kind) for kind in kinds}
        self._require(types.float32 not in items, _FLOAT32)
        self._require((name, result.dtype) != ("add", types.boolean), _TRUTHS)
        if isinstance(result.dtype, types.Integer):
            alike = items <= {types.int64, types.boolean, types.none} and name != "pow"
            self._require(alike, f"`{name}` of whole arrays of integers is not NumPy's")

    def _check_operands(self, name: str, numbers: list[Any], result: Any, error: Any) -> None:
        build, kinds = self.builder, {kind for kind, _ in numbers}
        whole = [self._wide(*x) for x in numbers if not _is_float(x[0])]
        reals = [self._real(*x) for x in numbers if _is_float(x[0])]
        if reals:
            as_floats = name in _ORDERING or not isinstance(result, types.Float)
        else:
            mixed = types.uint64 in kinds and len(kinds) > 1
            as_floats = mixed or name in ("truediv", "sum", *_ROUNDING)
        for x in whole if as_floats else ():
            self._require(self._within(x, *_EXACT_FLOATS), f"`{name}` meets an integer past 2**53")
        for x in reals if name in _ORDERING else ():
            self._require(build.fcmp_ordered("ord", x, x), f"`{name}` is given nan")
        if name == "range" and len(whole) > 1:
            length = build.sub(whole[1], whole[0])
            self._require(self._within(length, *_limits(types.int64)), "a range is too long")
        if name == "round" and len(numbers) == 2:
            given = (types.float64, self._real(*numbers[0])), numbers[1]
            alike = self._run(_rounds_alike, types.boolean, *given)
            self._require(alike, "`round` meets a number that is very near a tie")
        if name == "floordiv" and isinstance(result, types.UniTuple):
            result = result.dtype
        if not isinstance(result, types.Integer):
            return
        overflow = f"the result of `{name}` does not fit {result}"
        if reals:
            if name in _ROUNDING:
                self._require(self._within(reals[0], *_limits(result)), overflow)
        elif name == "pow" and len(whole) == 2:
            given = (types.float64, self._real(*numbers[0])), numbers[1]
            power = self._run(_power, types.float64, *given)
            self._require(
                build.fcmp_ordered("ord", power, power), "an integer has a negative power"
            )
            self._require(self._within(power, *_limits(result)), overflow, error)
        elif whole:
            if name in ("lshift", "rshift"):
                cause = "a shift is by less than 0 or more than 63 bits"
                self._require(self._within(whole[1], 0, 63), cause, error)
            if name in _WIDE_RESULTS:
                exact = _WIDE_RESULTS[name](build, *whole)
                self._require(self._within(exact, *_limits(result)), overflow, error)

    def _check_items(self, name: str, items: Any, result: Any) -> None:
        """For a function of a whole list, range or array."""
        kind = self.typeof(items.name)
        kind = getattr(kind, "this", kind)  # a method stands for its object
        item = getattr(getattr(kind, "iterator_type", None), "yield_type", None)
        if name in _ORDERING:
            if not _is_float(item) or isinstance(kind, types.BaseTuple):
                return None
        elif not (isinstance(item, types.Integer) and isinstance(result, types.Integer)):
            return self._require(item != types.float32, _FLOAT32)
        if isinstance(kind, types.IteratorType):
            return self._require(False, f"`{name}` of an iterator has no checks")
        measure = _product_of_sizes if name == "prod" else _sum_of_sizes
        size = self._run(measure, types.float64, (kind, self.loadvar(items.name)))
        if name in _ORDERING:
            return self._require(
                self.builder.fcmp_ordered("ord", size, size), f"`{name}` is given nan"
            )
        error = (
            WrongInPythonToo if name == "prod" or isinstance(kind, types.Array) else ArithmeticError
        )
        cause = f"the result of `{name}` may not fit {result}"
        return self._require(self._within(size, 0, result.maxval // 2), cause, error)

    def _check_domain(self, name: str, numbers: list[Any], found: Any, may_overflow: bool) -> None:
        """Where `math` raises, machine code gives nan or inf, which a comparison can swallow."""
        build = self.builder
        sound = build.fcmp_ordered("ord", found, found) if may_overflow else self._finite(found)
        for x in (self._real(*number) for number in numbers):
            infinite = build.and_(build.not_(self._finite(x)), build.fcmp_ordered("ord", found, x))
            sound = build.or_(sound, build.or_(infinite, build.fcmp_unordered("uno", x, x)))
        self._require(sound, f"`{name}` is given a number outside its domain, or overflows")

    def _check_conversion(self, variable: Any, target: Any, exactly: bool = False) -> None:
        """If `exactly`, Python would not have converted the number at all."""
        build = self.builder
        for (kind, value), to in zip(self._numbers(variable), _leaves(target), strict=False):
            if kind == to:
                continue
            number = self._real(kind, value) if _is_float(kind) else self._wide(kind, value)
            if isinstance(to, types.Integer):
                self._require(self._within(number, *_limits(to)), f"a number does not fit {to}")
            if not exactly or self._declared:
                continue
            if to != types.float64:
                before = self._real(kind, value)
                after = self._real(to, self.context.cast(build, value, kind, to))
                cause = f"a number is rounded to {to}, the type of the others in its place"
                self._require(build.fcmp_unordered("==", before, after), cause)
            elif kind == types.float32:
                self._require(self._numpy.get(variable.name, kind) is None, _FLOAT32)
            else:
                cause = "a large integer is rounded, since its variable also holds floats"
                self._require(self._within(number, *_EXACT_FLOATS), cause)

    def _require(self, holds: Any, cause: str, error: Any = ArithmeticError) -> None:
        if holds is True:
            return
        error = WrongInPythonToo if self._declared else error
        with cgutils.if_unlikely(self.builder, self.builder.not_(holds or cgutils.false_bit)):
            self.builder._in_try_block = False  # no `except` may catch it
            message = f"in `{self._function.__name__}`, {cause}"
            self.call_conv.return_user_exc(self.builder, error, (message,))

    def _any_numpy(self, variables: list[Any]) -> bool:
        return any(variable.name in self._maybe_numpy for variable in variables)

    def _numpy_type(self, variable: Any) -> Any:
        kind = self.typeof(variable.name)
        narrow = getattr(kind, "bitwidth", 64) < 64
        return None if self._declared else self._numpy.get(variable.name, kind if narrow else None)

    def _numbers(self, variable: Any) -> Iterator[tuple[Any, Any]]:
        """The type and value of a number, or of each number in a tuple."""

        def within(kind: Any, value: Any) -> Iterator[tuple[Any, Any]]:
            if isinstance(kind, types.BaseTuple):
                for k, part in enumerate(kind.types):
                    yield from within(part, self.builder.extract_value(value, k))
            elif isinstance(kind, types.Optional):
                yield from within(kind.type, self.builder.extract_value(value, 0))
            else:
                yield from ((leaf, value) for leaf in _leaves(kind))

        return within(self.typeof(variable.name), self.loadvar(variable.name))

    def _wide(self, kind: Any, value: Any) -> Any:
        extend = self.builder.sext if getattr(kind, "signed", False) else self.builder.zext
        return extend(value, _WIDE)

    def _real(self, kind: Any, value: Any) -> Any:
        return self.context.cast(self.builder, value, kind, types.float64)

    def _within(self, number: Any, least: int, greatest: int) -> Any:
        """A float is within the limits if its integer part is."""
        build = self.builder
        compare = build.fcmp_ordered if number.type == _REAL else build.icmp_signed
        above = compare(">", number, number.type(least - 1))
        return build.and_(above, compare("<", number, number.type(greatest + 1)))

    def _finite(self, number: Any) -> Any:
        return self.builder.fcmp_ordered("==", self.builder.fsub(number, number), _REAL(0))

    def _run(self, function: Callable[..., Any], result: Any, *given: tuple[Any, Any]) -> Any:
        kinds, values = zip(*given, strict=True)
        return self.context.compile_internal(self.builder, function, result(*kinds), values)


def _leaves(kind: Any) -> Iterator[Any]:
    """The types of the numbers in a value."""
    if isinstance(kind, types.BaseTuple):
        for part in kind.types:
            yield from _leaves(part)
    elif isinstance(kind, types.Optional | types.IntEnumMember):
        yield from _leaves(kind.type if isinstance(kind, types.Optional) else kind.dtype)
    elif isinstance(kind, types.Integer | types.Float | types.Boolean):
        yield types.unliteral(kind)


@register_pass(mutates_CFG=True, analysis_only=False)
class _CheckedLowering(NativeLowering):
    _name = "banach_lowering"
    lowering_class = _CheckedLower


class CheckingCompiler(CompilerBase):
    """Adds the checks. It does not fuse operations on arrays, so that they see each one."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_CheckedLowering if kind is NativeLowering else kind, name)
            for kind, name in pipeline.passes
            if kind is not NopythonRewrites
        ]
        pipeline.finalize()
        return [pipeline]
