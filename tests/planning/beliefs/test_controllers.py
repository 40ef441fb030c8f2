from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from pomdp_cases import random_pomdp

import banach
from banach import Controller, FiniteHorizon, ModelError
from banach.problems import tiger


@pytest.mark.parametrize("seed", range(10))
def test_random_controllers_against_exact_enumeration(seed):
    exact, rng = random_pomdp(seed), np.random.default_rng(seed)
    (n_actions, n_states, n_seen), third = exact.sights.shape, Fraction(1, 3)
    mixes = [{0: third, 1: 2 * third}, {1: 1}, {n_actions - 1: 1}]
    links = rng.integers(3, size=(3, n_seen))

    @cache
    def value(node, state, left):
        if left == 0 or state in exact.terminal:
            return 0
        return sum(
            share
            * exact.moves[a, state, to]
            * exact.sights[a, to, o]
            * (exact.rewards[a, state, to, o] + value(links[node, o], to, left - 1))
            for a, share in mixes[node].items()
            for to in range(n_states)
            for o in range(n_seen)
        )

    truth, model = sum(p * value(0, s, 5) for s, p in enumerate(exact.start)), exact.model()
    start = banach.evaluate(model, Controller(model, mixes, links), FiniteHorizon(5)).start
    assert Fraction(start.lower) <= truth <= Fraction(start.upper)
    assert start.upper - start.lower < 1e-4


def test_memoryless_policies_in_closed_form():
    model = tiger()
    assert banach.evaluate(model, "listen").start.value == pytest.approx(-20)
    assert banach.evaluate(model, "listen", banach.Average()).start.value == pytest.approx(-1)
    # After the first door, what is heard is noise, and every door is a guess worth -45.
    rule = {None: "listen", "hear-left": "open-right", "hear-right": "open-left"}
    truth = -1 + 0.95 * (8.5 - 15) + 0.95**2 * -45 / 0.05
    for policy in (rule, rule.get):
        priced = banach.evaluate(model, policy)
        assert priced.start.value == pytest.approx(truth)
    assert priced.loss == pytest.approx(19.3714 - truth, abs=1e-3)
    coin = {"listen": 0.5, "open-left": 0.5}
    assert banach.evaluate(model, lambda _: coin).start.value == pytest.approx(-23 / 0.05)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: {"hear-left": "listen"}, "under the key None"),
        (lambda m: {None: "listen", "hear-left": "listen"}, "after observation 'hear-right'"),
        (lambda m: {None: "listen", "hear-lft": "listen"}, "Did you mean 'hear-left'"),
        (lambda m: "lisen", "Did you mean 'listen'"),
        (lambda m: Controller(m, [{"listen": 0.5}], [[0, 0]]), "node 0 sum to 0.5"),
        (lambda m: Controller(m, ["listen"], [[0]]), "1 successors, but there are 2"),
        (lambda m: Controller(m, ["listen"], [[0, 1]]), "no node 1"),
        (lambda m: Controller(m, [], []), "at least one node"),
        (lambda m: Controller(random_pomdp(0).model(), [0], {}), "for a model whose actions"),
    ],
)
def test_faulty_policies(make, message):
    with pytest.raises(ModelError, match=message):
        banach.evaluate(tiger(), make(tiger()))
