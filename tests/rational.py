"""Small decision problems solved in exact arithmetic, by trying every policy.

A table maps state -> action -> [(weight, next state, reward)]. A terminal state has no actions.
Nothing here uses the package's algorithms.
"""

import itertools
import math
from fractions import Fraction

import pandas as pd

import banach

NO_LIMIT = "no limit"
BOTH = "both infinities"


def random_table(rng, *, rewards, rare=(), terminals=None, most_states=5, most_outcomes=3):
    """`rewards` draws one reward; each probability in `rare` turns up now and then."""
    count = rng.randint(1, most_states)
    states = list(range(count + (rng.randint(0, 2) if terminals is None else terminals)))
    table = {state: {} for state in states}
    for state in states[:count]:
        for action in "abc"[: rng.randint(1, 3)]:
            weights = [
                rng.choice([1, 1, 2, 3, rng.random() + 0.01])
                for _ in range(rng.randint(1, most_outcomes))
            ]
            weights = [weight / sum(weights) for weight in weights]
            if rare and rng.random() < 0.4:
                small = rng.choice(rare)
                weights = [small, *(weight * (1 - small) for weight in weights[:2])]
                weights[1] += 1 - sum(weights)
            paid, varies = rewards(), rng.random() < 0.2
            table[state][action] = [
                (weight, rng.choice(states), rewards() if varies else paid) for weight in weights
            ]
    met = {row[1] for actions in table.values() for rows in actions.values() for row in rows}
    return {state: actions for state, actions in table.items() if actions or state in met}


def model_of(table, minimize=False):
    """With `minimize`, the model has the negated rewards as costs."""
    rows = [
        (state, action, target, weight, -reward if minimize else reward)
        for state, actions in table.items()
        for action, outcomes in actions.items()
        for weight, target, reward in outcomes
    ]
    names = ["state", "action", "next_state", "probability", "cost" if minimize else "reward"]
    terminal = [state for state, actions in table.items() if not actions]
    return banach.from_table(pd.DataFrame(rows, columns=names), terminal=terminal)


def step(outcomes):
    """A pair's exact probabilities by next state, and its expected reward."""
    total = sum(Fraction(weight) for weight, _, _ in outcomes)
    row, reward = {}, Fraction(0)
    for weight, target, paid in outcomes:
        row[target] = row.get(target, 0) + Fraction(weight) / total
        reward += Fraction(weight) / total * Fraction(paid)
    return row, reward


def chain_of(table, policy):
    """Each state's row and reward. A choice is an action, or a mapping to probabilities."""
    chain = {}
    for state, actions in table.items():
        if not actions:
            chain[state] = ({state: Fraction(1)}, Fraction(0))
            continue
        choice = policy[state] if isinstance(policy[state], dict) else {policy[state]: 1}
        mixed = [
            (Fraction(share) * Fraction(w) / sum(Fraction(o[0]) for o in actions[action]), t, r)
            for action, share in choice.items()
            for w, t, r in actions[action]
        ]
        chain[state] = step(mixed)
    return chain


def policies(table):
    choices = [list(actions) or [None] for actions in table.values()]
    return (dict(zip(table, picked, strict=True)) for picked in itertools.product(*choices))


def eliminate(rows):
    """Solve the linear equations whose last column is the right side."""
    for i in range(len(rows)):
        pivot = next(k for k in range(i, len(rows)) if rows[k][i])
        rows[i], rows[pivot] = rows[pivot], rows[i]
        rows[i] = [Fraction(x) / rows[i][i] for x in rows[i]]
        for k, row in enumerate(rows):
            if k != i and row[i]:
                rows[k] = [x - row[i] * y for x, y in zip(row, rows[i], strict=True)]
    return [row[-1] for row in rows]


def sums(chain, discount=1, known=None):
    """v = r + discount P v, but for the states whose value is `known`."""
    known = known or {}
    rows = [
        [s == t for t in chain] + [known[s]]
        if s in known
        else [(s == t) - Fraction(discount) * row.get(t, 0) for t in chain] + [reward]
        for s, (row, reward) in chain.items()
    ]
    return dict(zip(chain, eliminate(rows), strict=True))


def reachable(chain):
    reach = {state: {state, *row} for state, (row, _) in chain.items()}
    for middle, state in itertools.product(chain, chain):
        if middle in reach[state]:
            reach[state] |= reach[middle]
    return reach


def recurrent_gains(chain):
    """For each recurrent state, its class's gain and mean absolute reward."""
    reach, found = reachable(chain), {}
    for state in chain:
        members = sorted(reach[state])
        if state not in found and all(state in reach[other] for other in members):
            rows = [[chain[s][0].get(t, 0) - (s == t) for s in members] + [0] for t in members]
            shares = eliminate([[1] * (len(members) + 1), *rows[1:]])
            paid = [share * chain[s][1] for share, s in zip(shares, members, strict=True)]
            found |= dict.fromkeys(members, (sum(paid), sum(map(abs, paid))))
    return found


def gains(chain):
    known = {state: gain for state, (gain, _) in recurrent_gains(chain).items()}
    return sums({state: (row, 0) for state, (row, _) in chain.items()}, 1, known)


def totals(table, policy, must_end=False):
    """Each state's total: a number, an infinity, NO_LIMIT or BOTH."""
    chain = chain_of(table, policy)
    for state, (row, reward) in chain.items():  # a fair bet, to within rounding, is free
        if table[state] and not isinstance(policy[state], dict):
            size = sum(abs(w * r) for w, _, r in table[state][policy[state]])
            chain[state] = (row, reward * (abs(reward) > 1e-15 * size))
    reach, loops = reachable(chain), recurrent_gains(chain)
    finite, found = sums(chain, 1, dict.fromkeys(loops, 0)), {}
    for state in chain:
        met = [loops[other] for other in reach[state] if other in loops and table[other]]
        signs = {0 if abs(g) <= size * 1e-14 else math.copysign(1, g) for g, size in met if size}
        if must_end and met:
            found[state] = -math.inf
        elif {1, -1} <= signs:
            found[state] = BOTH
        elif signs - {0}:
            found[state] = math.inf * (signs - {0}).pop()
        else:
            found[state] = NO_LIMIT if signs else finite[state]
    return found


def best(results):
    """The best of several policies' values, state by state."""
    results = list(results)
    return {state: max(result[state] for result in results) for state in results[0]}


def horizon_values(table, horizon, discount=1, final=None, rule_at=None):
    """The optimum; or, given `rule_at(steps_left)`, that policy's values."""
    values = {s: Fraction((final or {}).get(s, 0)) if table[s] else 0 for s in table}

    def q(row, reward):
        return reward + Fraction(discount) * sum(p * values[t] for t, p in row.items())

    for steps_left in range(1, horizon + 1):
        if rule_at:
            values = {s: q(*pair) for s, pair in chain_of(table, rule_at(steps_left)).items()}
        else:
            values = {s: max((q(*step(o)) for o in table[s].values()), default=0) for s in table}
    return values


def bounds_of(solution):
    """State -> (lower, value, upper), as rewards to maximise."""
    columns = [solution.lower, solution.values, solution.upper]
    columns = [-x for x in reversed(columns)] if solution.model.minimize else columns
    return dict(
        zip(solution.model.states, zip(*(x.tolist() for x in columns), strict=True), strict=True)
    )


def assert_holds(solution, truth, earned=None):
    """The bounds hold the truth, and the policy earns its lower bound and is within its loss."""
    for state, (lower, value, upper) in bounds_of(solution).items():
        assert lower <= truth[state] <= upper, (state, lower, float(truth[state]), upper)
        assert lower <= value <= upper
        if earned is not None:
            assert earned[state] >= lower, (state, float(earned[state]), lower)
            assert earned[state] == truth[state] or truth[state] - earned[state] <= solution.loss


def assert_six_digits(solution, floor):
    for state, (lower, value, upper) in bounds_of(solution).items():
        allowed = max(5e-7 * abs(value), floor, 1e-280)
        assert lower == upper or max(upper - value, value - lower) <= allowed, (state, lower, upper)
