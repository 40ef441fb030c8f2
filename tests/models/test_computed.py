import importlib
import random
import runpy
import types

import numba
import numpy as np
import pytest

import banach
from banach import Discounted, ModelError, from_step
from banach.models.build.modify import restate
from banach.models.computed.definition import define
from banach.models.computed.variables import Grid


def stay(state, action):
    return state, 0.0


def test_labels_are_computed():
    states = Grid({"x": range(-1, 2), "y": 4, "z": range(5, 7)})
    listed = [(x, y, z) for x in (-1, 0, 1) for y in range(4) for z in (5, 6)]
    assert list(states) == listed == states[:] == states.take(np.arange(24)).tolist()
    decode, encode, inside = states.coding()
    for position, state in enumerate(listed):
        assert states.index(state) == states.match(str(state)) == encode(state) == position
        assert decode(position) == state
        assert inside(state)
    assert not inside((0, 4, 5))
    assert not any(state in states for state in [(2, 0, 5), (0, 0), "x", [0, 0, 5], (0.5, 0, 5)])
    with pytest.raises(ModelError, match="x from -1 to 1, y from 0 to 3"):
        states.index((9, 9, 9))
    assert Grid({"a": 60_000, "b": 60_000})[-1] == (59_999, 59_999)


@pytest.mark.slow
def test_the_stored_model_is_the_one_that_python_describes(tmp_path):
    prices = [1, 2.5, 4]
    settings = types.ModuleType("settings")
    settings.fee = 0.25

    def clipped(number):
        return min(max(number, -2), 2)

    def step(state, action, event):
        reward = prices[state[1]] * action[0] - settings.fee * action[1] + event[1]
        return (clipped(state[0] + action[0] + event[0]), (state[1] + 1) % 3), reward

    actions, events = (
        {"buy": (1, 0.5), "sell": (-1, 2.0)},
        {(0, 0.0): 0.5, (1, 1.5): 0.5, (9, 9): 0},
    )
    options = {"start": {(0, 0): 0.25, (1, 2): 0.75}, "terminal": [(2, 1), (-2, 0)]}
    model = from_step({"held": range(-2, 3), "day": 3}, actions, step, events, **options)
    rows = [
        (state, name, *step(state, action, event))
        for state in model.states
        for name, action in actions.items()
        for event in list(events)[:2]
        if state not in options["terminal"]
    ]
    prices[0], settings.fee = 0, 0  # too late to reach the model
    assert model.store().store() is model.store()
    table = model.store().to_frame()
    assert sorted(table.drop(columns="probability").itertuples(index=False)) == sorted(rows)
    assert model.terminal_states == [(-2, 0), (2, 1)]
    assert model.start[model.states.index((1, 2))] == 0.75
    banach.save(model, tmp_path / "model.banach")
    assert banach.load(tmp_path / "model.banach").to_frame().equals(table)
    changed = restate(model, minimize=True, terminal=["(0, 1)"])
    assert changed.minimize
    assert changed.terminal_states == [(-2, 0), (0, 1), (2, 1)]


def test_the_fingerprint_follows_code_and_numbers():
    def mark(price, table=(1, 2), discount=0):
        table = np.array(table)

        def helper(state):
            return price * table[state]

        def step(state, action):
            return state, helper(state) - discount

        return define(Grid(2), 1, step, None, None, None, None).fingerprint

    marks = [mark(1), mark(1.0), mark(2), mark(1, (1, 3)), mark(1, discount=1)]
    assert mark(1) == marks[0]
    assert len(set(marks)) == 5


def test_the_fingerprint_sees_into_a_ufunc():
    def mark(price):
        worth = numba.vectorize(lambda stock: price * stock)
        return define(Grid(2), 1, lambda s, a: (s, worth(s)), None, None, None, None).fingerprint

    assert mark(1) == mark(1) != mark(2)


def test_a_scripts_cached_code_can_be_loaded_without_the_script(tmp_path):
    """Numba imports each function's module when it loads, as it does on another rank."""
    (script := tmp_path / "model.py").write_text("def step(s, a): return s, 0")
    step = runpy.run_path(str(script))["step"]
    assert importlib.import_module(define(Grid(2), 1, step, *[None] * 4).step.__module__)


@pytest.mark.slow
def test_the_compilers_guards_pass_sound_code():
    def step(state, action):
        if state > 1:
            bonus = sum([k**state for k in (1, 2)])
        total = sum([k for k in range(state)])  # noqa: C416
        for last in range(state + 1):
            total += (-1) ** -last + 2.0**-last
        return state, total + last + state**2 + (bonus if state > 1 else 0)

    model = from_step(4, 1, step)
    assert [model.survey_of(s, s + 1).greatest for s in range(4)] == [
        step(s, 0)[1] for s in range(4)
    ]


def uses_a_dictionary(state, action):
    return state, RATES[action]


RATES, SHORT = {0: 1.0}, np.ones(2)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (uses_a_dictionary, {}, r"cannot compile `step`: .*RATES.*test_computed.py, line \d+\)"),
        (lambda s, a: ((s[0] / 2,), 0), {}, "float64 for variable 'stock'"),
        (lambda s, a: (s[0], 0), {}, r"must be a tuple \(stock,\)"),
        (lambda s, a: s, {}, r"must always return \(next state, reward\)"),
        (lambda s, a, *, price=1: (s, price), {}, "keyword-only"),
        (lambda s, a, e: (s, 0), {"events": {0: 0.5, 1: 0.4}}, "sum to 0.9"),
        (lambda s, a, e: (s, 0), {"events": {0: 1.5, 1: -0.5}}, "Event 1 has probability -0.5"),
        (stay, {"events": 2}, r"must take \(state, action, event\)"),
        (lambda s, a: (s, random.random()), {}, "draws random numbers"),
        (lambda s, a: (s, np.random.default_rng().random()), {}, "draws random numbers"),
        (stay, {"actions": ["wait"]}, "To name actions"),
        (stay, {"actions": [1, 1]}, "Two actions"),
        (stay, {"terminal": [(7,)]}, r"Terminal state \(7,\) is not in the model"),
        (stay, {"variables": {"stock": range(0, 9, 2)}}, "'stock' needs a range of consecutive"),
        (stay, {"variables": dict.fromkeys("abcd", 1000)}, "1,000,000,000,000 states"),
        ("stay", {}, "plain function"),
    ],
)
def test_faults_are_named(step, options, message):
    with pytest.raises(ModelError, match=message):
        from_step(**{"variables": {"stock": 3}, "actions": 2, "step": step} | options)


def faulty_step(state, action, event):
    """Sound in state 0. Each of the next few has a fault of its own."""
    (stock,) = state
    if stock != 1:
        reward = SHORT[2 * (stock == 2)] + 2 ** -(stock == 3) + 2 ** (64 * (stock == 4))
    return (-action if stock == 5 else stock,), np.nan if stock == 6 else reward


@pytest.fixture(scope="module")
def faulty():
    """One model for all the faults that show only when it runs, so that it is compiled once."""

    def probability(state, action, event):
        return 0.5 - 0.1 * action * (state[0] == 7) + (1 - 2 * event) * (state[0] == 8)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("banach.models.computed.model._CHECKED_AT_ONCE", 1)
        return from_step({"stock": 2**20}, 2, faulty_step, 2, probability=probability)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (1, r"action 0 in state \(1,\), `faulty_step` \(.*py, line \d+\) raised UnboundLocalError"),
        (2, r"action 0 in state \(2,\).*IndexError"),
        (3, r"event 0 after action 0 in state \(3,\).*negative power.*2.0 \*\* n"),
        (4, r"state \(4,\).*`pow` does not fit int64"),
        (5, r"action 1 in state \(5,\).*\(-1,\).*stock runs from"),
        (6, r"reward of event 0 after action 0 in state \(6,\) is nan"),
        (7, r"probabilities of action 1 in state \(7,\) sum to 0.8"),
        (8, r"probability of event 1 after action 0 in state \(8,\) is -0.5"),
    ],
)
@pytest.mark.slow
def test_faulty_outcomes_are_named(faulty, state, message):
    with pytest.raises(ModelError, match=message):
        faulty.survey_of(state, state + 1)


def test_a_small_model_is_checked_as_it_is_built():
    with pytest.raises(ModelError, match="in state 2, `step` leads to 3"):
        from_step(3, 1, lambda s, a: (s + 1, 0))


def test_a_large_model_is_checked_in_full_before_any_use(faulty, tmp_path):
    for use in (
        lambda: banach.solve(faulty, Discounted(0), method="sweeps"),
        lambda: banach.solve(faulty, Discounted(0), checkpoint=tmp_path / "progress"),
        lambda: banach.certify(faulty, np.zeros(2**20), Discounted(0)),
        lambda: banach.simulate(faulty, steps=1),
    ):
        with pytest.raises(ModelError, match="UnboundLocalError"):
            use()


def test_a_model_past_memory_is_refused_before_the_work(faulty, monkeypatch):
    monkeypatch.setenv("BANACH_MEMORY_GB", "0.01")
    assert banach.memory_needed(faulty, Discounted(0.9)) == 64 * 2**20
    with pytest.raises(
        ModelError, match=r"1,048,576 states needs about 67.1 MB .* 10.0 MB is free"
    ):
        banach.solve(faulty, Discounted(0.9))
