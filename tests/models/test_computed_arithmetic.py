"""A compiled step function means what it means in Python, or is refused."""

import math
import os
import pickle
import random

import numba
import numpy as np
import pytest

import banach
from banach import Discounted, ModelError, from_step
from banach.models.computed import checking
from banach.models.computed import model as models

pytestmark = pytest.mark.slow
compiled_only = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")


def rewards_of(model):
    return (model.sign * model.store().dynamics.rewards).tolist()


@compiled_only
def test_an_overflow_does_not_choose_the_action():
    model = from_step(range(59_990, 60_001), 2, lambda s, a: (s, -10 if a else -1e-18 * s**4))
    best = banach.solve(model, Discounted(0.5), method="sweeps")
    assert (best.policy[60_000], best.values[-1]) == (1, pytest.approx(-20))
    assert banach.simulate(model, [0] * 11, steps=3).reward.max() < -12.9
    assert pickle.loads(model._pickled)[0].table is not None  # a worker need not list it again


@compiled_only
def test_shifts_powers_and_a_factorial():
    def probability(s, a, count):
        factorial = 1
        for k in range(1, count + 1):
            factorial *= k
        return math.exp(-4) * 4.0**count / factorial

    def step(s, a, count):
        return s, (1 << s, pow(2, 63 - s), count)[a]

    model = from_step(range(64, 65), 3, step, 23, probability=probability, cache=True)
    assert rewards_of(model) == pytest.approx([2**64, 0.5, 4], rel=1e-9)


@compiled_only
def test_declared_types_convert_and_are_in_the_key():
    def model(*helpers):
        first, second, third, fourth = helpers
        return from_step(
            range(100_000, 100_001),
            4,
            lambda s, a: (s, (first(s), second(s), third(s), 1.0 * fourth(s))[a]),
        )

    def fourth_power(x):
        return x**4

    found = model(
        numba.njit("float64(float64)")(fourth_power),
        numba.cfunc("float64(float64)")(fourth_power),
        numba.vectorize(["float64(float64)"])(fourth_power),
        numba.njit("int64(float64)")(lambda x: x / 3),
    )
    assert found.definition.table is None
    assert rewards_of(found) == [1e20, 1e20, 1e20, 33_333]
    plain, declared = (
        models.fingerprint(models.rebuilt(x), finely=True)
        for x in (fourth_power, numba.njit("float64(float64)")(fourth_power))
    )
    assert plain != declared


@compiled_only
def test_numpys_own_meaning_stands():
    flags, rates = np.array([True, True]), np.array([0.3, 4.8, 3.1])

    def probability(s, a, e):
        return rates[e] / 8.2 if e < 3 else 1 - (rates / rates.sum()).sum() - 2e-16

    def step(s, a, e):
        return s + (e == 3), max(np.log(s), -5) + (flags[0] + flags[1])

    assert probability(0, 0, 3) < 0
    assert rewards_of(from_step(1, 1, step, 4, probability=probability)) == pytest.approx([-4])


@pytest.fixture
def piecemeal(monkeypatch):
    """Builds a model that is checked one state at a time, by the compiled checks alone."""
    monkeypatch.setattr(models, "_CHECKED_AT_ONCE", 1)
    monkeypatch.setattr(checking.Interpreter, "compare", lambda *_: None)

    def build(expressions, operands=((0, 0),), **names):
        lines = [f"    if k == {k}: return 1.0 * ({x})" for k, x in enumerate(["0", *expressions])]
        names |= {"math": math, "np": np, "XS": np.array(operands)}
        exec("def value(k, x, y):\n" + "\n".join(lines) + "\n    return 0.0", names)
        source = "lambda s, a: (s, value(s[0], int(XS[s[1], 0]), int(XS[s[1], 1])))"
        variables = {"expression": len(lines), "operands": len(operands)}
        return from_step(variables, 1, eval(source, names)), names["value"]

    return build


def hidden(x):
    try:
        return x**40
    except Exception:
        return 0


def stored(x):
    cells = np.zeros(1, np.int8)
    cells[0] = x
    return cells[0]


def listed(x):
    cells = [0] * 2
    cells[1] += x
    return cells[1]


def count_positive(x, y):
    return (x > 0) + (y > 0)


FAULTS = {
    "min(5.0, math.log(x - 4))": "raised ValueError: (math domain|expected a pos)",
    "min(5.0, math.log(x - 3))": "raised ValueError",
    "math.sqrt(-x) > 1": "raised ValueError",
    "min(5.0, math.exp(1000 * x))": "raised OverflowError",
    "min(5.0, 10.0 ** (200 * x))": "raised OverflowError",
    "min(5.0, (-1.0 * x) ** 0.5)": "raised TypeError",
    "min(5.0, np.sqrt(-1.0 * x))": "raised FloatingPointError: invalid value encountered in sqrt",
    "int(math.inf * x) > 0": "raised OverflowError",
    "x >> -y": "raised ValueError: negative shift",
    "min(1.0, x * math.nan)": "`min` is given nan",
    "max([1.0, x * math.nan])": "`max` is given nan",
    "x ** 40": "the result of `pow` does not fit int64",
    "x ** -y": "negative power",
    "abs(-(2**62) * (x - 1))": "`abs` does not fit",
    "-(2**62) * (x - 1) // -y": "`floordiv` does not fit",
    "sum([2**62 for _ in range(x)])": "`sum` may not fit",
    "math.floor(1e19 * x)": "`floor` does not fit",
    "round(1.115 * y, 2)": "near a tie",
    "2**53 + y > 2.0**53": "`gt` meets an integer past",
    "(2**53 + y if x else 0.5) % 2": "also holds floats",
    "BYTES[y] * 2": "raised FloatingPointError: overflow",
    "(BYTES[y] + 1) * 2": "raised FloatingPointError: overflow",
    "WORDS[y] ** 40": "`pow` does not fit",
    "max([word**40 for word in WORDS])": "`pow` does not fit",
    "np.power(x, 40)": "`pow` does not fit",
    "np.prod(np.full(40, x))": "`prod` may not fit",
    "pow(BYTES[y], 3)": "`pow` does not fit int8",
    "np.uint64(x) - 4": "raised FloatingPointError",
    "stored(100 * x)": "raised OverflowError",
    "listed(x / 2)": "rounded to int64",
    "x / 2 in {1, 2}": "rounded to int64",
    "~(x > 0)": "Use `not`",
    "(WORDS[y] > 0) + (x > 0)": "truth values from NumPy",
    "count_positive(WORDS[y], x)": "truth values from NumPy",
    "int(SINGLES[y] * 10)": "float32",
    "SINGLES[y] >= 0.7": "float32",
    "math.exp(SINGLES[y])": "float32",
    "np.uint64(x) & -y": "raised OverflowError",
    "max(BYTES[y], 0) * x": "raised FloatingPointError",
    "(BYTES * x).sum()": "`mul` of whole arrays",
    "BYTES.flat[x]": "raised IndexError",
    "hidden(x)": "`try` would hide",
    "narrow(2**40 * x)": "does not fit int32",
    "narrow(2**10 * x)": "in `<lambda>`, a number does not fit int32",
}


@compiled_only
def test_each_kind_of_fault_is_named(piecemeal):
    names = {"BYTES": np.int8([0, 100]), "WORDS": np.array([0, 3]), "hidden": hidden}
    names |= {"stored": stored, "narrow": numba.njit("int32(int32)")(lambda x: x**3)}
    names |= {"listed": listed, "count_positive": count_positive, "SINGLES": np.float32([0, 0.7])}
    sound = [
        "int(BYTES[y]) * 200 + int(~(BYTES[y] & 1))",
        "count_positive(x, int(WORDS[y])) + ~(WORDS[y] > x) + listed(x)",
        "(SINGLES[y] > 0.5) + float(SINGLES[y]) * 3 + SINGLES[y] * WORDS[y]",
    ]
    model, value = piecemeal([*FAULTS, *sound], [(3, 1)], **names)
    for k, (expression, cause) in enumerate(FAULTS.items(), 1):
        with pytest.raises(ModelError, match=rf"action 0 in state \({k}, 0\).*{cause}") as caught:
            model.survey_of(k, k + 1)
        if expression.startswith(("WORDS", "max([word", "np.p")):  # Python would wrap them too
            assert not isinstance(caught.value, checking.NotAsInPython)
    for k in range(len(FAULTS) + 1, len(model.states)):
        assert model.survey_of(k, k + 1).greatest == value(k, 3, 1)
    for use in (lambda: model.actions_at((0, 0)), model.store, lambda: model.start):
        with pytest.raises(ModelError, match="ValueError"):
            use()


@compiled_only
def test_a_large_model_is_sampled_for_what_types_cannot_show(monkeypatch):
    monkeypatch.setattr(models, "MOST_TABULATED", 0)
    with pytest.raises(ModelError, match=r"the reward is 1\.0 where Python has 0\.0"):
        from_step(100_000, 1, lambda s, a: (s, (s + 999) is (999 + s)))


@compiled_only
def test_a_fault_in_one_state_of_a_large_model_is_found(monkeypatch):
    monkeypatch.setattr(models, "MOST_TABULATED", 0)
    with pytest.raises(ModelError, match=r"state 77777,.*in `listed`, a number is rounded"):
        from_step(100_000, 1, lambda s, a: (s, listed(0.5 if s == 77_777 else 1.0)))


WHOLE = [
    *(f"({{i}} {sign} {{i}})" for sign in ["+", "-", "*", "*", "//", "%", "&", "|", "^"]),
    *(f"int({{i}} {sign} ({{i}} % 80 - 8))" for sign in ("**", "<<", ">>")),
    *(f"{name}({{f}})" for name in ("int", "round", "math.floor", "math.ceil", "math.trunc")),
    *("(-{i})", "(~{i})", "abs({i})", "min({i}, {i})", "sum(({i}, {i}))", "divmod({i}, {i})[0]"),
    *("int({i} < {f})", "int({f} == {i})", "(({i} > {i}) + {i})", "pow({i}, 3)", "round({i})"),
]
REAL = [
    *(f"({{f}} {sign} {{{other}}})" for sign in ["+", "-", "*", "/", "//", "%"] for other in "fi"),
    *(f"math.{name}({{f}})" for name in ("log", "sqrt", "exp", "acos", "log1p", "gamma")),
    *("({i} / {i})", "min({f}, {f})", "max({f}, {i})", "float({i})", "round({f}, 2)"),
    *("({f} ** 2)", "({f} ** {f})", "({f} if x > y else {i})", "round({f}, -1)"),
]
EDGES = [0, 1, -1, 2, 3, -7, 63, 64, 1000, 60_000, 2**31, 2**53 + 1, 2**62, 2**63 - 1, -(2**63)]


def expression(rng, kind, depth):
    if not depth:
        whole = ["x", "y", "x", "y", "3", "(-2)"]
        return rng.choice(whole if kind == "i" else ["(x * 0.5)", "(y / 8)", "(x * 1e290)", "0.1"])
    first, *rest = rng.choice(WHOLE if kind == "i" else REAL).split("{")
    return first + "".join(expression(rng, x[0], rng.randrange(depth)) + x[2:] for x in rest)


@compiled_only
@pytest.mark.parametrize("seed", range(int(os.environ.get("BANACH_SEEDS", 1))))
def test_random_expressions_agree_with_python(piecemeal, monkeypatch, seed):
    rng = random.Random(seed)
    expressions = [expression(rng, rng.choice("if"), 3) for _ in range(24)]
    operands = [(rng.choice(EDGES[:size]), rng.choice(EDGES[:size])) for size in (9, 15) * 30]
    model, value = piecemeal(expressions, operands)
    refused, expected = [], []
    for position, (k, j) in enumerate(model.states):
        try:
            model.survey_of(position, position + 1)
        except ModelError:
            refused.append((k, j))
        else:
            expected.append((expressions[k - 1], operands[j], value(k, *operands[j])))
    assert 0.05 < len(refused) / len(model.states) < 0.6
    sound = model.restated(None, None, refused)  # its rows come from the code without checks
    assert sound.definition.table is None
    for reward, (text, given, python) in zip(rewards_of(sound), expected, strict=True):
        assert reward == pytest.approx(python, rel=1e-12, abs=0), (text, given)
