"""Machine code that raises wherever its arithmetic might not be Python's.

The checks are added after typing, and change no value. So where none fails, the same function
compiled without them gives the same result.
"""

# mypy: allow-untyped-calls, disable-error-code="attr-defined"

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from llvmlite import ir as llvm  # type: ignore[import-untyped]
from numba.core import cgutils, ir, lowering, types
from numba.np.numpy_support import as_dtype, from_dtype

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


def _limits(kind: Any) -> tuple[int, int]:
    return kind.minval, kind.maxval


class CheckedLower(lowering.Lower):
    def init(self) -> None:
        super().init()
        self._numpy: dict[str, Any] = {}  # the variables that in Python are NumPy's integers

    def lower_assign(self, kind: Any, statement: Any) -> Any:
        value, target = statement.value, statement.target.name
        form = value.op if isinstance(value, ir.Expr) else None
        if isinstance(value, ir.Var) or form == "cast":
            source = value.value if form else value
            self._check_conversion(source, kind, exactly=True)
            if source.name in self._numpy and isinstance(kind, types.Integer):
                self._numpy[target] = self._numpy[source.name]
        elif form == "build_list":
            for item in value.items:
                self._check_conversion(item, kind.dtype, exactly=True)
        elif form in ("getitem", "static_getitem") and isinstance(kind, types.Integer):
            if isinstance(self.typeof(value.value.name), types.Array):
                self._numpy[target] = kind
        elif form in ("binop", "inplace_binop", "unary", "call"):
            return self._lower_operation(kind, statement)
        return super().lower_assign(kind, statement)

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        self._check_conversion(value, getattr(self.typeof(target.name), "dtype", None))
        return super().lower_setitem(target, index, value, signature)

    def _lower_operation(self, kind: Any, statement: Any) -> Any:
        call, signature = statement.value, self.fndesc.calltypes[statement.value]
        function, operands = self._called(call, signature)
        name = "around" if function is np.round else getattr(function, "__name__", str(function))
        name = _SYNONYMS.get(name, name.removeprefix("array."))
        self._require(name != "mark_try_block", "`try` would hide a fault from the checks")
        if function is None:
            if isinstance(kind, types.Integer) and self._is_numpy_cast(call):
                self._numpy[statement.target.name] = kind
            return super().lower_assign(kind, statement)
        numbers = [x for operand in operands for x in self._numbers(operand)]
        result = signature.return_type
        of_numpy = isinstance(function, np.ufunc)
        keeps_type = of_numpy or call.op != "call" or name in ("pow", "abs")
        if isinstance(result, types.Integer) and keeps_type:
            sources = [self._numpy_type(x) for x in operands]
            if dtypes := [as_dtype(x) for x in sources if x is not None]:
                narrow = from_dtype(np.result_type(*dtypes))
                result = narrow if isinstance(narrow, types.Integer) else result
            if dtypes or of_numpy:
                self._numpy[statement.target.name] = result
        error: type[Exception] = ArithmeticError
        if of_numpy or name in ("pow", "lshift"):  # NumPy's other operators warn of overflow
            error = WrongInPythonToo if statement.target.name in self._numpy else WrongInNumPyToo
        self._check_operands(name, numbers, result, error)
        if operands and name in ("sum", "prod", *_ORDERING):
            self._check_items(name, operands[0], result)
        found = super().lower_assign(kind, statement)
        of_math = name == "pow" or getattr(function, "__module__", "") == "math"
        if isinstance(kind, types.Float) and (of_math or of_numpy):
            self._check_domain(name, numbers, self._real(kind, found), may_overflow=of_numpy)
        return found

    def _called(self, call: Any, signature: Any) -> tuple[Any, list[Any]]:
        """An operation and its operands. It is None for a function that has checks of its own."""
        if call.op != "call":
            operands = [call.value] if call.op == "unary" else [call.lhs, call.rhs]
            return call.immutable_fn if call.op == "inplace_binop" else call.fn, operands
        callee = self.typeof(call.func.name)
        operands = [*call.args, *(value for _, value in call.kws), *filter(None, [call.vararg])]
        for operand, declared in zip(call.args, signature.args, strict=False):
            self._check_conversion(operand, declared)
        for kind in (callee, *(self.typeof(operand.name) for operand in operands)):
            if isinstance(kind, types.Dispatcher):
                has_checks = "boundscheck" in kind.dispatcher.targetoptions
                self._require(has_checks, "a function that is made inside another has no checks")
        if isinstance(callee, types.NumberClass) and call.args:
            self._check_conversion(call.args[0], callee.instance_type)
        if isinstance(callee, types.BoundFunction):
            operands.insert(0, call.func)
        library = isinstance(callee, types.Function | types.BoundFunction)
        return callee.typing_key if library else None, operands

    def _check_operands(self, name: str, numbers: list[Any], result: Any, error: Any) -> None:
        build, kinds = self.builder, {kind for kind, _ in numbers}
        whole = [self._wide(*x) for x in numbers if not isinstance(x[0], types.Float)]
        reals = [self._real(*x) for x in numbers if isinstance(x[0], types.Float)]
        if reals:
            as_floats = name in _ORDERING or not isinstance(result, types.Float)
        else:
            mixed = types.uint64 in kinds and len(kinds) > 1
            as_floats = mixed or name in ("truediv", "sum", *_ROUNDING)
        for x in whole if as_floats else ():
            self._require(self._within(x, *_EXACT_FLOATS), f"`{name}` meets an integer past 2**53")
        for x in reals if name in _ORDERING else ():
            self._require(build.fcmp_ordered("ord", x, x), f"`{name}` is given nan")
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
            if not isinstance(item, types.Float) or isinstance(kind, types.BaseTuple):
                return None
        elif not (isinstance(item, types.Integer) and isinstance(result, types.Integer)):
            return None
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
        if types.unliteral(self.typeof(variable.name)) == target:
            return
        for (kind, value), to in zip(self._numbers(variable), _leaves(target), strict=False):
            if isinstance(to, types.Integer) and kind != to:
                number = (self._real if isinstance(kind, types.Float) else self._wide)(kind, value)
                self._require(self._within(number, *_limits(to)), f"a number does not fit {to}")
            elif exactly and isinstance(kind, types.Integer) and isinstance(to, types.Float):
                cause = "a large integer is rounded, since its variable also holds floats"
                self._require(self._within(self._wide(kind, value), *_EXACT_FLOATS), cause)

    def _require(self, holds: Any, cause: str, error: Any = ArithmeticError) -> None:
        if holds is True:
            return
        function = self.func_ir.func_id.func
        error = WrongInPythonToo if hasattr(function, "declared") else error
        with cgutils.if_unlikely(self.builder, self.builder.not_(holds or cgutils.false_bit)):
            self.builder._in_try_block = False  # no `except` may catch it
            message = f"in `{function.__name__}`, {cause}"
            self.call_conv.return_user_exc(self.builder, error, (message,))

    def _is_numpy_cast(self, call: Any) -> bool:
        """`int` has been replaced by `np.int64`, but is still read by its own name."""
        source = self.func_ir._definitions[call.func.name][0]
        by_int = isinstance(source, ir.Global) and source.name == "int"
        return isinstance(self.typeof(call.func.name), types.NumberClass) and not by_int

    def _numpy_type(self, variable: Any) -> Any:
        kind = self.typeof(variable.name)
        narrow = isinstance(kind, types.Integer) and kind.bitwidth < 64
        if hasattr(self.func_ir.func_id.func, "declared"):  # it widens them in Python too
            return None
        return self._numpy.get(variable.name, kind if narrow else None)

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
