import numpy as np
import pytest

from banach.learn import Fourier, TileCoding
from banach.learn.approximate.actions import Categorical, Gaussian
from banach.learn.approximate.convolution import Convolution, encode_pictures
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
    assert np.allclose(function.vjp(at, x)[1](weights), wanted, atol=1e-5)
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


@pytest.mark.parametrize("shape", [(17, 27), (2, 17, 27), (17, 27, 3), (2, 17, 27, 3)])
@pytest.mark.slow
def test_a_convolution_reads_every_pixel_in_any_layout(shape):
    pixels = int(np.prod(shape))
    network = Convolution(between(np.zeros(pixels), 255, image=np.array(shape)), 1)
    rows = np.zeros((2, pixels), np.int16)
    rows[0, 0] = rows[1, -1] = 256
    parameters = np.zeros(network.size, np.float32)
    for matrix, _ in network.layers(parameters):
        matrix[:] = 1
    # Each corner lies under one window of each layer.
    assert network.apply(parameters, rows).ravel().tolist() == [16 * 32 * 256] * 2


@pytest.mark.slow
def test_a_convolutions_gradient_adds_up_over_its_parts():
    rng = np.random.default_rng(0)
    network = Convolution(between(np.zeros(400), 255, image=np.array([20, 20])), 2)
    at = rng.uniform(0, 0.02, network.size).astype(np.float32)  # no unit is cut off
    x, weights = rng.integers(256, size=(50, 400), dtype=np.int16), rng.random((50, 2))
    gradient = network.vjp(at, x)[1](weights)
    for slope, (matrix, _) in zip(network.layers(gradient), network.layers(at), strict=True):
        before = (network.apply(at, x) * weights).sum()
        matrix += (nudge := rng.uniform(0, 1e-3, matrix.shape))
        after = (network.apply(at, x) * weights).sum()
        matrix -= nudge
        assert after - before == pytest.approx((slope[0] * nudge).sum(), rel=1e-3)


def test_pictures_lose_their_mean_and_share_a_deviation():
    rows = np.array([[90, 0, 255], [90, 40, 0]], np.uint8)  # two pixels, and the steps left
    found = encode_pictures(rows, Moments.of_pictures(rows, 2), 10) / 256
    assert np.allclose(found, [[0, -(2**0.5), 1], [0, 2**0.5, -1]], atol=0.01)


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
