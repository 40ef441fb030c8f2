import math

import numpy as np
import pandas as pd
import pytest
from chain_cases import random_model
from scipy import sparse, stats

from banach import ModelError, information

# Cover and Thomas, Elements of Information Theory, example 2.2.1, with X as the row.
JOINT = np.array([[4, 2, 1, 1], [2, 4, 1, 1], [2, 2, 2, 2], [8, 0, 0, 0]]).T / 32


@pytest.mark.parametrize(
    "form", [np.array, sparse.csc_array, pd.DataFrame, lambda x: dict(np.ndenumerate(x))]
)
def test_a_joint_distribution_in_any_form(form):
    joint = form(JOINT)
    assert information.entropy(joint) == pytest.approx(27 / 8)
    assert information.conditional_entropy(joint) == pytest.approx(13 / 8)
    assert information.mutual_information(joint) == pytest.approx(3 / 8)


def test_entropy():
    assert information.entropy([0.5, 0, 0.25, 0.25]) == 1.5
    assert str(information.entropy({"sure": 1})) == "0.0"
    assert information.entropy([0.5, 0.5], base=math.e) == pytest.approx(math.log(2))
    nearly_sure = information.entropy([1, 1e-20], base=math.e)
    assert nearly_sure == pytest.approx(1e-20 * (1 + 20 * math.log(10)), rel=1e-12, abs=0)


def test_divergence():
    p, q = np.random.default_rng(0).dirichlet(np.ones(30), 2)
    assert information.kl_divergence(p, q) == pytest.approx(stats.entropy(p, q, base=2))
    assert information.kl_divergence({"a": 1}, {"b": 0.75, "a": 0.25}) == pytest.approx(2)
    assert information.kl_divergence([0.5, 0.5], [1, 0]) == math.inf
    slight = information.kl_divergence([0.5 + 2**-40, 0.5 - 2**-40], [0.5, 0.5], math.e)
    assert slight == pytest.approx(2.0**-79, rel=1e-9, abs=0)


def test_entropy_rate():
    expected = 5 / 6 * stats.entropy([0.9, 0.1], base=2) + 1 / 6
    assert information.entropy_rate([[0.9, 0.1], [0.5, 0.5]]) == pytest.approx(expected)
    split = [[1, 0, 0], [0, 0.5, 0.5], [0, 0.5, 0.5]]
    assert [information.entropy_rate(split, start) for start in (0, 1)] == [0, 1]


def test_a_policys_entropy_and_information():
    rng = np.random.default_rng(0)
    model, policy = random_model(rng, terminal=[5]), rng.dirichlet(np.ones(3), 6)
    policy[0] = [0, 1, 0]
    joints = policy[:5, :, None] * model.transitions.toarray().reshape(5, 3, 6)
    expected = [*map(information.mutual_information, joints), 0]
    np.testing.assert_allclose(information.action_information(model, policy), expected, atol=1e-14)
    expected = [*stats.entropy(policy[:5], base=2, axis=1), 0]
    np.testing.assert_allclose(information.policy_entropy(model, policy), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: information.entropy([3, 1]), "sum to 4"),
        (lambda: information.entropy({"a": 1.5, "b": -0.5}), "'b'.*negative"),
        (lambda: information.entropy([]), "sequence of probabilities"),
        (lambda: information.entropy([1], base=1), "base"),
        (lambda: information.kl_divergence([1], [0.5, 0.5]), "must match"),
        (lambda: information.kl_divergence({"a": 1}, [1]), "Label both"),
        (lambda: information.mutual_information([0.5, 0.5]), "matrix"),
        (lambda: information.mutual_information(np.eye(2)), "sum to 2"),
        (lambda: information.mutual_information(np.zeros((2, 2))), "sum to 0"),
        (lambda: information.conditional_entropy([[1, 0], [0, np.nan]]), "row 1, column 1"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ModelError, match=message):
        call()


def test_divergence_matches_frames_by_label():
    frame = pd.DataFrame(JOINT, list("abcd"), list("wxyz"))
    assert information.kl_divergence(frame, frame.iloc[::-1, ::-1]) == pytest.approx(0, abs=1e-15)


@pytest.mark.slow
def test_sparse_distributions_stay_sparse():
    size = 10**6
    p = sparse.eye_array(size) / size
    q = (p + sparse.coo_array(([1.0], ([0], [5])), shape=p.shape)) / 2
    assert information.kl_divergence(p, q) == pytest.approx(1)
    assert information.kl_divergence(q, p) == math.inf
    assert information.entropy(sparse.coo_array(np.array([0.5, 0, 0.5]))) == 1
