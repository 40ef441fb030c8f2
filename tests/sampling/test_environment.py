import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from scipy import stats

import banach
from banach import ModelError, problems, to_gymnasium


def corridor(**options):
    """The actions of "b" come in another order than the model's, and it lacks one."""
    table = {
        "a": {"stay": [(1, "a", 1)], "go": [(1, "b", 2)], "quit": [(1, "out", 3)]},
        "b": {"quit": [(1, "out", 5)], "stay": [(1, "b", 4)]},
        "out": {},
    }
    return banach.from_function(
        options.pop("start", "a"), table.get, lambda s, a: table[s][a], **options
    )


STAY, GO, QUIT = range(3)


@pytest.mark.parametrize("name", problems.__all__)
def test_gymnasiums_checker_passes_without_warnings(name):
    check_env(to_gymnasium(getattr(problems, name)()))


@pytest.mark.parametrize(("minimize", "sign"), [(False, 1), (True, -1)])
def test_an_episode_step_by_step(minimize, sign):
    env = to_gymnasium(corridor(minimize=minimize))
    state, info = env.reset()
    assert (state, info["action_mask"].tolist()) == (0, [1, 1, 1])
    assert env.step(GO)[:4] == (1, 2 * sign, False, False)
    *result, info = env.step(np.int32(STAY))
    assert (result, info["action_mask"].tolist()) == ([1, 4 * sign, False, False], [1, 0, 1])
    assert env.action_masks().tolist() == [True, False, True]
    assert env.action_space.sample(info["action_mask"]) != GO
    assert env.step(QUIT)[:4] == (2, 5 * sign, True, False)
    assert env.step(STAY)[:4] == (2, 0, True, False)


def test_a_forbidden_action_is_never_a_free_move():
    lenient, strict = (to_gymnasium(corridor(), strict=strict) for strict in (False, True))
    for env in (lenient, strict):
        env.reset()
        env.step(GO)
    assert lenient.step(GO)[:3] == (2, 5, True)
    with pytest.raises(ModelError, match=r"1 \('go'\) is not allowed in state 1 \('b'\)"):
        strict.step(GO)
    assert strict.step(STAY)[:2] == (1, 4)


def test_starting_in_a_terminal_state_is_worth_nothing():
    env = to_gymnasium(corridor(start={"out": 1, "a": 0}))
    assert env.reset()[0] == 0
    assert env.step(GO)[:3] == (0, 0, True)


@pytest.mark.parametrize("action", [3, -1, 1.0, "go", 2**70])
def test_what_is_no_action_is_refused(action):
    single, vector = to_gymnasium(corridor()), to_gymnasium(corridor(), 2)
    for env, given in ((single, action), (vector, [0, action])):
        with pytest.raises(gym.error.ResetNeeded):
            env.step(given)
        env.reset()
        with pytest.raises(ModelError, match=r"[Aa]ction"):
            env.step(given)


@pytest.mark.parametrize("options", [{"num_envs": 0}, {"episode_steps": 2.5}])
def test_bad_counts_are_refused(options):
    with pytest.raises(ModelError, match=next(iter(options))):
        to_gymnasium(corridor(), **options)


def test_the_vector_form_behaves_as_gymnasiums_own():
    model, rng = corridor(), np.random.default_rng(0)
    ours = to_gymnasium(model, 5, episode_steps=3)
    theirs = gym.vector.SyncVectorEnv([lambda: gym.wrappers.TimeLimit(to_gymnasium(model), 3)] * 5)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    np.testing.assert_equal(ours.reset(), theirs.reset())
    results = [
        (ours.step(actions), theirs.step(actions)) for actions in rng.integers(3, size=(60, 5))
    ]
    for found, expected in results:
        np.testing.assert_equal(found, expected)
    assert any(found[3].any() for found, _ in results)


def test_starts_and_outcomes_have_their_own_chances_and_rewards():
    outcomes = [(0.2, 0, 7.0), (0.5, 0, -3.0), (0.3, 1, 1.0)]
    model = banach.from_function({0: 0.25, 1: 0.75}, ["bet"], lambda s, a: outcomes)
    env, count = to_gymnasium(model, 20_000), 20_000
    assert stats.binomtest(env.reset(seed=0)[0].sum(), count, 0.75).pvalue > 1e-3
    (states, first, *_), (_, second, *_) = (env.step(np.zeros(count, int)) for _ in range(2))
    assert np.array_equal(states == 1, first == 1)
    cases = [(p * q, (first == r) & (second == t)) for p, _, r in outcomes for q, _, t in outcomes]
    seen, expected = [hits.sum() for _, hits in cases], [count * chance for chance, _ in cases]
    assert stats.chisquare(seen, expected).pvalue > 1e-3


def test_a_seed_or_a_copy_repeats_the_run():
    def rewards(env):
        return [env.step(1)[1] for _ in range(50)]

    env = to_gymnasium(problems.bandit())
    env.reset(seed=5)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    first = rewards(env)
    assert [rewards(twin) for twin in copies] == [first, first]
    env.reset()
    assert rewards(env) != first
    env.reset(seed=5)
    assert rewards(env) == first


@pytest.mark.parametrize("name", ["gridworld", "machine_replacement", "queue_control"])
def test_the_published_table_gives_the_model_back(name):
    model, objective = getattr(problems, name)(), banach.Discounted(0.9)
    back = banach.solve(banach.from_gymnasium(to_gymnasium(model)), objective)
    expected = model.sign * banach.solve(model, objective).values
    assert back.values[:-1] == pytest.approx(expected, rel=1e-5)


def test_the_published_table_has_every_action_in_a_terminal_state():
    env = to_gymnasium(corridor())
    assert env.P[2] == {action: [(1.0, 2, 0.0, True)] for action in range(3)}
    assert banach.from_gymnasium(env).actions_at(2) == []


def play(env, steps=30):
    action = np.zeros(env.action_space.shape, int)[()]
    return np.array([env.step(action)[:2] for _ in range(steps)])


@pytest.mark.parametrize("num_envs", [None, 3])
@pytest.mark.parametrize("model", [problems.bandit([0.5]), problems.tiger()], ids=["mdp", "pomdp"])
def test_an_assigned_generator_decides_what_follows(model, num_envs):
    def run(first, second):
        env = to_gymnasium(model, num_envs)
        env.reset(seed=0)
        play(env, first)
        env.np_random = np.random.default_rng(second)
        return play(env)

    assert np.array_equal(run(1, 7), run(4, 7))
    assert not np.array_equal(run(1, 7), run(1, 8))


def test_each_copy_follows_its_own_seed():
    model = problems.bandit([0.5])
    ours = to_gymnasium(model, 4)
    theirs = gym.vector.SyncVectorEnv([lambda: to_gymnasium(model)] * 4)
    for seeds in ([5, 2**70, 5, 0], [1, 2, 3, 4]):
        np.testing.assert_equal(ours.reset(seed=seeds), theirs.reset(seed=seeds))
        assert np.array_equal(play(ours), play(theirs))
    ours.reset(seed=[None, 3, None, 3])
    rewards = play(ours)[:, 1].T.tolist()
    assert rewards[0] != rewards[2] != rewards[1] == rewards[3]
    for seeds in ([1, 2], [1, 2, 3, -4], 1.5):
        with pytest.raises(ModelError, match="seed"):
            ours.reset(seed=seeds)


@pytest.mark.parametrize("model", [corridor(), problems.tiger()], ids=["mdp", "pomdp"])
def test_gymnasium_can_make_it_again(model):
    spec = to_gymnasium(model, episode_steps=2, render_mode=None).spec
    check_env(gym.make(spec, render_mode=None).unwrapped)
    envs = gym.make_vec(spec, 2, render_mode=None)
    envs.reset()
    assert [envs.step([0, 0])[3].all() for _ in range(2)] == [False, True]
    ours = to_gymnasium(model, 2, render_mode=None)
    assert ours.reset(seed=[0, 1])[0] in envs.observation_space == ours.observation_space
    with pytest.raises(ModelError, match="render_mode"):
        to_gymnasium(model, render_mode="human")
