import io
import pickle
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import banach
from banach import ModelError


def fit(text, **options):
    return banach.from_logs(io.StringIO(text.replace(" ", "\n")), **options)


def test_probabilities_are_frequencies():
    steps = np.random.default_rng(0).integers([5, 3, 2, 5], size=(400, 4))
    steps = steps[(steps[:, 0] != 2) | (steps[:, 1] != 1)]
    model = banach.from_logs(pd.DataFrame(steps, columns=["s", "a", "r", "sp"]))
    pairs = Counter(map(tuple, steps[:, :2].tolist()))
    outcomes = Counter(map(tuple, steps.tolist()))
    assert dict(zip(model.pairs, model.counts, strict=True)) == pairs
    assert {(s, a, r, t): p for s, a, t, p, r in model.to_frame().itertuples(index=False)} == {
        step: count / pairs[step[:2]] for step, count in outcomes.items()
    }
    assert model.actions_at(2) == [0, 2]
    assert (model.steps, model.coverage) == (len(steps), 14 / 15)
    assert model.count_frame()["count"].sum() == len(steps)


@pytest.mark.parametrize(("payoff", "sign"), [("r", 1), ("cost", -1)])
def test_a_state_never_left_is_not_a_free_exit(payoff, sign):
    model = fit(f"s,a,{payoff},sp a,work,{-sign},a a,vanish,{-2 * sign},gone")
    assert model.never_left == ["gone"]
    assert model.start.tolist() == [1, 0]
    solution = banach.solve(model, banach.Discounted(0.9))
    assert solution.policy["a"] == "work"
    assert solution.values == pytest.approx([-10 * sign, -20 * sign])


def test_a_state_never_left_does_not_beat_ending():
    model = fit("s,a,r,sp,terminated a,stop,2,,1 a,vanish,1,gone,0")
    assert banach.solve(model, banach.Discounted(0.9)).values == pytest.approx([2, 0, 0])


def test_terminated_is_per_step():
    model = fit("s,a,r,sp,done a,x,1,a,False a,x,1,a,True a,x,5,won,True a,x,1,a,False")
    assert model.terminal_states == ["won", "end"]
    assert model.never_left == []
    assert model.transitions.toarray().tolist() == [[0.5, 0.25, 0.25]]


@pytest.mark.parametrize("header", ["is_done", "Is Terminated", "game over"])
def test_other_names_for_terminated(header):
    log = {"s": ["a"], "a": "x", "r": 1, "sp": "a", header: True}
    assert banach.solve(banach.from_logs(log), banach.Discounted(0.9)).start.value == pytest.approx(
        1
    )


def test_tallies_are_taken_once_their_rows_are_repeated():
    assert fit("s,a,r,sp,count" + " a,x,1,a,3" * 3 + " a,x,0,a,1").rewards.tolist() == [0.75]


def test_declared_terminal_states():
    model = fit("s,a,r,sp 1,0,1,2 2,0,9,1 1,0,1,3", terminal=[2, 3])
    assert (model.pairs, model.counts.tolist(), model.never_left) == ([(1, 0)], [2], [])


def test_counts_are_saved(tmp_path):
    model, path = fit("s,a,r,sp 1,0,1,2 2,0,9,1 1,0,1,3"), tmp_path / "fit.banach"
    banach.save(model, path)
    for back in (banach.load(path), pickle.loads(pickle.dumps(model))):
        assert (back.counts.tolist(), back.never_left) == ([2, 1, 0], [3])
    assert banach.load(path, terminal=[2]).counts.tolist() == [2, 0]
    with pytest.raises(ModelError, match="Fit the log again"):
        banach.load(path, minimize=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("s,a,r,sp a,x,inf,a", "Line 2 .* reward is inf"),
        ("s,a,r,sp a,x,1,a a,x,1,", "Line 3 .* no next_state"),
        ("s,a,sp a,x,a", "no 'reward' or 'cost'"),
        ("s,a,r,sp,p a,x,1,a,0.9 a,x,0,a,0.1", "from_table"),
        ("s,a,r,sp,count a,x,1,a,99 a,x,0,a,1", "seem to be tallies"),
        ("s,a,r,sp,done 1,x,1,2.0,0 2,x,1,1.0,0 2,y,5,,1", "both '2.0' and '2'"),
        ("s,a,r,sp low,x,1,High high,x,1,Low", "both 'High' and 'high'"),
        ("s,a,r,sp low,x,1,low Low,x,1,low", "states .* both 'low' and 'Low'"),
        ("s,a,r,sp a,go,1,a a,GO,1,a", "actions .* both 'go' and 'GO'"),
    ],
)
def test_faults_are_named(text, message):
    with pytest.raises(ModelError, match=message):
        fit(text)
