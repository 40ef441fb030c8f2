import random
import types

import numba
import numpy as np
import pytest

import banach
from banach import Discounted, ModelError, from_step
from banach.models.assembly import restate
from banach.models.computed.definition import define
from banach.models.computed.grid import Grid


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


def test_the_compilers_guards_pass_sound_code():
    def step(state, action):
        if state > 1:
            bonus = sum([k**state for k in (1, 2)])
        total = sum([k for k in range(state)])  # noqa: C416
        for last in range(state + 1):
            total += (-1) ** -last + 2.0**-last
        return state, total + last + state**2 + (bonus if state > 1 else 0)

    assert from_step(4, 1, step).store().rewards.tolist() == [step(s, 0)[1] for s in range(4)]


def uses_a_dictionary(state, action):
    return state, RATES[action]


def misses_a_case(state, action):
    if state[0] < 1:
        price = 1
    elif state[0] > 1:
        price = 2
    return state, price


RATES, SHORT = {0: 1.0}, np.ones(2)


@pytest.mark.parametrize(
    ("step", "options", "message"),
    [
        (uses_a_dictionary, {}, r"cannot compile `step` \(.*test_computed.py, line \d+\).*RATES"),
        (lambda s, a: ((s[0] / 2,), 0), {}, "float64 for variable 'stock'"),
        (lambda s, a: (s[0], 0), {}, r"must be a tuple \(stock,\)"),
        (lambda s, a: s, {}, r"must always return \(next state, reward\)"),
        (lambda s, a: ((s[0] + a,), 0), {}, r"action 1 in state \(2,\).*\(3,\).*stock runs from"),
        (lambda s, a: (s, SHORT[s[0]]), {}, r"action 0 in state \(2,\).*line \d+.*IndexError"),
        (misses_a_case, {}, r"in state \(1,\), `misses_a_case` .* raised UnboundLocalError"),
        (lambda s, a: (s, 2 ** -s[0]), {}, r"state \(1,\).*Write 2.0 \*\* n"),
        (lambda s, a: (s, 2 ** (40 * s[0])), {}, r"state \(2,\).*no 64-bit integer"),
        (lambda s, a, *, price=1: (s, price), {}, "keyword-only"),
        (lambda s, a: (s, np.inf * s[0]), {}, r"reward of action 0 in state \(0,\) is nan"),
        (
            lambda s, a, e: (s, 0),
            {"events": 2, "probability": lambda s, a, e: 0.5 - 0.1 * a * s[0]},
            r"probabilities of action 1 in state \(1,\) sum to 0.8",
        ),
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


def test_a_model_past_memory_is_refused_before_the_work(monkeypatch):
    model = from_step(2**27, 1, lambda s, a: (s + 1, 0.0), start=5)
    monkeypatch.setenv("BANACH_MEMORY_GB", "1")
    assert banach.memory_needed(model, Discounted(0.9)) == 64 * 2**27
    with pytest.raises(
        ModelError, match=r"134,217,728 states needs about 8.6 GB .* 1.0 GB is free"
    ):
        banach.solve(model, Discounted(0.9))


def test_no_sweep_runs_before_the_last_state_is_checked(monkeypatch, tmp_path):
    monkeypatch.setattr("banach.models.computed.model._CHECKED_AT_ONCE", 16)
    model, objective = from_step(99, 1, lambda s, a: (s + 1, 0.0)), Discounted(0.9)
    for use in (
        lambda: banach.solve(model, objective, method="sweeps"),
        lambda: banach.solve(model, objective, checkpoint=tmp_path / "progress"),
        lambda: banach.certify(model, np.zeros(99), objective),
        lambda: banach.simulate(model, steps=1),
    ):
        with pytest.raises(ModelError, match="in state 98, `step` leads to 99"):
            use()
