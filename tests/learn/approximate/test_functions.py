import numpy as np
import pytest

from banach.learn import Fourier, TileCoding
from banach.learn.approximate.actions import Categorical, Gaussian
from banach.learn.approximate.convolution import Convolution, _convolve
from banach.learn.approximate.functions import LogLookup, Lookup, Perceptron
from banach.learn.approximate.moments import Moments
from banach.learn.approximate.observations import between


def slopes_of(function, at):
    nudges = 1e-6 * np.eye(at.size).reshape(-1, *at.shape)
    return np.reshape([(function(at + h) - function(at - h)) / 2e-6 for h in nudges], at.shape)


@pytest.mark.parametrize(
    "function",
    [Lookup(4, 2), LogLookup(4, 2), *(Perceptron([3, 5, 4, 2], f) for f in ("tanh", "relu"))],
)
def test_pullbacks_match_finite_differences(function):
    rng = np.random.default_rng(0)
    x = rng.integers(4, size=(6, 3)) if isinstance(function, Lookup) else rng.normal(size=(6, 3))
    at, weights = rng.uniform(0.1, 0.6, function.size), rng.normal(size=(6, 2))
    wanted = slopes_of(lambda p: (function.apply(p, x) * weights).sum(), at)
    assert np.allclose(function.pull(at, x)[1](weights), wanted, atol=1e-5)
    many = rng.uniform(0.1, 1, (6, function.size))
    singly = [function.apply(own, x)[k] for k, own in enumerate(many)]
    assert np.allclose(function.apply_each(many, x), singly)


def test_a_softmaxs_slopes_include_the_entropy_and_skip_forbidden_actions():
    rng, softmax = np.random.default_rng(0), Categorical(np.arange(3))
    outputs, weights, actions = rng.normal(size=(2, 3)), rng.normal(size=2), np.array([2, 0])
    masks = np.array([[1, 1, 1], [1, 0, 1]], bool)

    def aim(outputs):
        chances = masks * np.exp(outputs)
        chances /= chances.sum(axis=1, keepdims=True)
        entropy = -(chances[masks] * np.log(chances[masks])).sum()
        return weights @ np.log(chances[[0, 1], actions]) + 0.3 * entropy

    found = softmax.likelihood(outputs, np.zeros(0), masks, actions).slopes(weights, 0.3)[0]
    assert np.allclose(found, slopes_of(aim, outputs))
    drawn = softmax.sample(np.tile(np.log([1, 5, 3]), (20_000, 1)), np.zeros(0), masks[1], rng)
    assert np.allclose(np.bincount(drawn) / 20_000, [0.25, 0, 0.75], atol=0.01)


def test_a_gaussians_slopes_and_bounds():
    from scipy.stats import norm

    rng, normal = np.random.default_rng(0), Gaussian(np.array([2.0, 0]), np.array([6, np.inf]))
    (means, actions), weights, own = rng.normal(size=(2, 3, 2)), rng.normal(size=3), rng.random(2)

    def aim(means, own):
        law = norm(means, np.exp(own))
        return weights @ law.logpdf(actions).sum(axis=1) + 0.3 * law.entropy().sum()

    found = normal.likelihood(means, own, None, actions).slopes(weights, 0.3)
    assert np.allclose(found[0], slopes_of(lambda x: aim(x, own), means))
    assert np.allclose(found[1], slopes_of(lambda x: aim(means, x), own))
    assert normal.for_environment(np.array([[0.5, 9], [-7, -7]])).tolist() == [[5, 9], [2, 0]]


def test_the_block_product_is_a_convolution():
    rng = np.random.default_rng(0)
    x, matrix = rng.normal(size=(1, 7, 8, 3)), rng.normal(size=(48, 5))
    kernel = matrix.reshape(2, 2, 3, 2, 2, 5).transpose(3, 0, 4, 1, 2, 5).reshape(48, 5)
    wanted = [[x[0, i : i + 4, j : j + 4].ravel() @ kernel for j in (0, 2, 4)] for i in (0, 2)]
    assert np.allclose(_convolve(x, matrix, 2)[0], wanted, atol=1e-4)
    frames = between(np.zeros(4 * 84 * 84), 255, image=np.array([4, 84, 84]))
    assert Convolution(frames, 4).size == 257 * 16 + 257 * 32 + 2593 * 256 + 257 * 4


def test_bases():
    box = between([0, -1], [4, 1])
    tiles, count = TileCoding(4, 4).over(box)
    here, near, far, corner = tiles(np.array([[1.1, 0], [1.4, 0], [3, 0], [4, 1]]))
    assert ((here == near).sum(), (here == far).sum(), corner.max() < count) == (3, 0, True)
    waves, count = Fourier(1).over(box)
    assert np.allclose(waves(np.array([[4.0, -1]])), [1, -1, -(0.5**0.5)])


def test_moments_in_parts_equal_those_of_the_whole():
    rows = np.random.default_rng(0).normal(1e6, 3, (50, 2))
    found = Moments.standard(2).including(rows[:7]).including(rows[7:])
    assert np.allclose(found.standardise(rows), (rows - rows.mean(0)) / rows.std(0))
