"""What every `BellmanOperator` promises, checked in exact fractions."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

import banach
from banach.kernels.arrays import NONE
from banach.kernels.bellman.elementwise import measure
from banach.planning.bellman.protocol import REWARDS, SIZES, Iterate

STATES, ACTIONS, CHANCES = 7, (0, 1, 2), {0: 0.1, 1: 0.2, 2: 0.7}


def step(state, action, event):
    return (3 * state + action * event) % STATES, (state - 3) * 0.1 * action + (event == 1) * 1e-3


def allowed(state, action):
    return action != 1 or state % 2 == 1


@cache
def models():
    options = {"allowed": allowed, "terminal": 0, "minimize": True, "cache": True}
    computed = banach.from_step(STATES, ACTIONS, step, CHANCES, **options)
    return computed, computed.store()


def exact_q(values, discount, pay=lambda cost: -cost):
    """By state and action."""

    def q(state, action):
        outcomes = [(Fraction(p), *step(state, action, e)) for e, p in CHANCES.items()]
        if any(values[t] == -math.inf for _, t, _ in outcomes):
            return -math.inf
        total = sum(p * (Fraction(pay(r)) + discount * Fraction(values[t])) for p, t, r in outcomes)
        return total / sum(p for p, *_ in outcomes)

    return {s: {a: q(s, a) for a in ACTIONS if allowed(s, a)} for s in range(1, STATES)}


def check(operator_for):
    for model in models():
        for discount in (0.75, 1.0):
            operator = operator_for(model, discount)
            assert (operator.n_states, *operator.stats[:2]) == (STATES, 1, 15)
            assert operator.stats.least < 0 < operator.stats.best <= operator.stats.greatest + 1e-9
            for level in (0.0, 1e9):
                values = (level + np.random.default_rng(1).normal(size=STATES)) * ~model.ended
                check_residuals(operator, model, values)
                check_sweeps(operator, model, values)
        values[2] = -math.inf
        check_residuals(operator, model, values)


def check_residuals(operator, model, values):
    put, fetch, discount = operator.vectors.put, operator.vectors.fetch, Fraction(operator.discount)
    for anchored, paid, optimistic in [(1, 1, 0), (0, 1, 0), (1, 0, 0), (1, 1, 1)]:
        anchors = values.copy() if anchored else np.zeros(STATES)
        iterate = Iterate.of(operator.vectors, values.copy())._replace(anchors=put(anchors))
        span = operator.residual_bounds(iterate, paid=bool(paid), optimistic=bool(optimistic))
        codes, below, above = map(fetch, iterate[2:])
        policy = operator.decode(model, codes.copy())
        assert (codes[0], below[0], above[0]) == (NONE, 0, 0)
        assert optimistic or span == (below.min(), above.max())
        for state, q in exact_q(values, discount, lambda cost, paid=paid: -cost * paid).items():
            if anchors[state] == -math.inf:
                assert below[state] == above[state] == 0
            elif max(q.values()) == -math.inf:
                assert below[state] == above[state] == -math.inf
            else:
                own, best = (
                    x - Fraction(anchors[state]) for x in (q[policy[state]], max(q.values()))
                )
                assert below[state] <= (best if optimistic else own)
                assert best <= above[state] <= own + 1e-13 * (1 + values.max())


def check_sweeps(operator, model, values):
    vectors, discount = operator.vectors, Fraction(operator.discount)
    iterate, out = Iterate.of(vectors, values.copy()), vectors.put(np.zeros(STATES))
    operator.residual_bounds(iterate)
    policy = operator.decode(model, vectors.fetch(iterate.policy).copy())
    for pay, paid in ((SIZES, abs), (REWARDS, lambda cost: -cost)):
        q = exact_q(values, discount, paid)
        backed_up = np.array([0, *(float(q[state][policy[state]]) for state in q)])
        span, change = operator.apply_policy(iterate, out, 0.5, pay), backed_up - values
        assert vectors.fetch(out) == pytest.approx(values + change / 2, rel=1e-12)
        assert span == pytest.approx((change.min(), change.max()), rel=1e-6, abs=1e-6)
    summary = vectors.map(measure, iterate.policy, (iterate.values, *iterate[3:]), 0, 0)
    assert summary.least == pytest.approx(np.abs(backed_up[1:]).min(), rel=1e-6, abs=1e-6)
