"""Masks, time limits and copies, in each form that Gymnasium and sb3-contrib use."""

from contextlib import closing
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit, TransformReward
from gymnasium.wrappers.vector import DictInfoToList

import banach
from banach import Discounted, FiniteHorizon, ModelError, Total, learn
from banach.formats.gymnasium.masks import MaskReader
from banach.formats.gymnasium.spaces import members
from banach.formats.gymnasium.wrappers import time_limit
from banach.models.policies.base import as_label

int8 = np.int8
# JAX, once another test has started it, warns of any fork. These workers never use it.
forks = pytest.mark.filterwarnings("ignore:os.fork.. was called:RuntimeWarning")


class Rooms(gym.Env):
    """Three steps, through rooms 0, 1 and 2. Room k allows only action k - 1."""

    action_space = spaces.Discrete(3, start=-1)

    def __init__(self, how="info", limit=False):
        self.how, self.limit, self.observation_space = how, limit, spaces.Discrete(3)
        if how == "observation":
            parts = {"room": spaces.Discrete(3), "action_mask": spaces.MultiBinary(3)}
            self.observation_space = spaces.Dict(parts)
        if how == "method":
            self.action_masks = lambda: self.mask().astype(bool).tolist()

    def mask(self):
        return np.eye(3, dtype=int8)[self.room]

    def show(self):
        if self.how == "observation":
            return {"room": self.room, "action_mask": self.mask()}, {}
        return self.room, {"action_mask": self.mask()} if self.how == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room = int(self.np_random.integers(2))
        return self.show()

    def step(self, action):
        assert action == self.room - 1, "a forbidden action was taken"
        over, self.room = self.room == 2, min(self.room + 1, 2)
        observation, info = self.show()
        return observation, 1.0, over and not self.limit, over and self.limit, info


class Masker(gym.Wrapper):
    """As sb3-contrib's ActionMasker."""

    def action_masks(self):
        return self.unwrapped.mask()


def rooms(how, limit=False):
    return TimeLimit(Masker(Rooms(None, limit)), 9) if how == "wrapper" else Rooms(how, limit)


SOURCES = ["info", "method", "wrapper", "observation"]


@pytest.mark.parametrize("how", SOURCES)
def test_a_single_environments_mask_is_obeyed(how):
    run = learn.q_learning(rooms(how), Total(), 200, runs=2).advance(100)
    assert run.latest["return"] == pytest.approx(2.5, abs=0.5)
    assert len(banach.simulate(rooms(how), steps=50)) == 50
    agent = learn.actor_critic(rooms(how), Total(), 600, lanes=4).agent
    observation, _ = (env := rooms(how)).reset(seed=0)
    mask = None if how == "observation" else env.unwrapped.mask()
    assert agent.act(observation, mask=mask) == env.unwrapped.room - 1


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize("how", SOURCES)
def test_a_vector_environments_masks_are_obeyed(how, listed, mode):
    for learner, limit, options in (
        (learn.reinforce, False, {}),
        (learn.fitted_q, True, {"batch": 20}),
    ):
        envs = SyncVectorEnv([partial(rooms, how, limit)] * 4, autoreset_mode=mode)
        run = learner(DictInfoToList(envs) if listed else envs, Discounted(0.5), 100, **options)
        assert 2 <= run.latest["undiscounted_return"] <= 3


@forks
@pytest.mark.slow
def test_masks_and_nested_limits_are_seen_in_other_processes():
    with closing(AsyncVectorEnv([lambda: TimeLimit(rooms("wrapper"), 50)] * 2)) as envs:
        assert 2 <= learn.reinforce(envs, Total(), 100).latest["return"] <= 3
        with pytest.raises(ModelError, match="cut after 9 steps"):
            learn.reinforce(envs, FiniteHorizon(10))
    with closing(AsyncVectorEnv([Rooms])) as envs:
        assert time_limit(envs) is None
        assert envs.reset()[0].shape == (1,)


@forks
@pytest.mark.slow
def test_an_autoreset_that_outlives_reset_is_not_taken_for_a_step():
    with closing(AsyncVectorEnv([Counter] * 2, shared_memory=False)) as envs:
        assert learn.reinforce(envs, Discounted(0.5), 120).latest["return"] == 1 + 2 / 2 + 3 / 4


@pytest.mark.parametrize(
    "make",
    [
        lambda: TimeLimit(gym.make("CartPole-v1", max_episode_steps=7), 30),
        lambda: gym.make_vec("CartPole-v1", 2, max_episode_steps=7),
        lambda: DictInfoToList(gym.make_vec("CartPole-v1", 2, "sync", max_episode_steps=7)),
        lambda: gym.make_vec("CartPole-v1", 2, "sync", wrappers=[lambda env: TimeLimit(env, 7)]),
        lambda: SyncVectorEnv([partial(TimeLimit, Rooms(), steps) for steps in (30, 7)]),
        lambda: banach.to_gymnasium(banach.problems.bandit(), episode_steps=7),
        lambda: banach.to_gymnasium(banach.problems.tiger(), 2, episode_steps=7),
    ],
)
def test_a_horizon_past_the_time_limit_is_refused(make):
    with pytest.raises(ModelError, match="cut after 7 steps"):
        learn.reinforce(make(), FiniteHorizon(8))


PAIR, BITS = spaces.MultiDiscrete([2, 3], start=[1, -1]), spaces.MultiBinary(3)
NAMED = spaces.Dict({"b": spaces.Discrete(2), "a": PAIR})
FORMS = [
    (PAIR, (int8([0, 1]), int8([1, 0, 1]))),
    (PAIR, (int8([0, 0]), int8([1, 0, 1]))),
    (spaces.MultiDiscrete([2, 2]), (int8([0, 1]), int8([1, 1]))),
    (spaces.MultiDiscrete([[2], [3]]), ((int8([1, 0]),), (int8([0, 1, 1]),))),
    (BITS, int8([0, 2, 1])),
    (spaces.Tuple([spaces.Discrete(2), BITS]), (None, int8([1, 2, 1]))),
    (NAMED, {"b": int8([0, 1]), "a": (int8([1, 1]), int8([0, 0, 1]))}),
]


class Fixed(gym.Env):
    observation_space = spaces.Discrete(1)

    def __init__(self, space, mask):
        self.action_space, self.info, self.taken = space, {"action_mask": mask}, set()

    def reset(self, *, seed=None, options=None):
        return 0, self.info

    def step(self, action):
        self.taken.add(as_label(action))
        return 0, 0.0, True, False, self.info


def allowed(space, mask):
    flags = MaskReader(env := Fixed(space, mask)).of_new_state(0, *env.reset())
    return {action for action, flag in zip(members(space, ""), flags, strict=True) if flag}


@pytest.mark.parametrize(("space", "mask"), FORMS)
def test_a_mask_allows_what_gymnasium_samples(space, mask):
    space.seed(0)
    expected = {as_label(space.sample(mask)) for _ in range(60)}
    assert allowed(space, mask) == expected
    assert set(banach.simulate(Fixed(space, mask), steps=100).action) == expected
    if space.shape is not None:
        envs = SyncVectorEnv([partial(Fixed, space, mask)] * 2)
        agent = learn.reinforce(envs, Total(), 100, step_size=1e-6).agent
        assert {as_label(agent.act(0, mask=mask))} <= expected <= envs.envs[0].taken
        assert envs.envs[0].taken == expected


def test_a_flat_mask_is_concatenated_or_else_joint():
    assert allowed(PAIR, [False, True, True, False, True]) == {(2, -1), (2, 1)}
    assert allowed(PAIR, int8([1, 0, 0, 0, 1, 0])) == {(1, -1), (2, 0)}
    assert allowed(spaces.MultiDiscrete([2, 2]), int8([0, 1, 1, 0])) == {(1, 0)}
    assert allowed(BITS, [1, 0, 1, 1, 0, 1]) == {(0, 0, 1), (0, 1, 1)}


@pytest.mark.parametrize(
    "mask", [[1, 1], [0, 1, 2], [0, -np.inf, 0], "all", {"a": 1}, [[1], 1, []]]
)
@pytest.mark.parametrize("learner", [learn.q_learning, learn.reinforce])
def test_what_is_no_mask_is_refused(learner, mask):
    with pytest.raises(ModelError, match="must have 3 entries, each 0 or 1"):
        learner(Fixed(spaces.Discrete(3), mask), Total(), 100)


@pytest.mark.slow
def test_learners_keep_to_taxis_mask():
    taxi, goal = gym.make("Taxi-v4").unwrapped, Discounted(0.9)
    log = banach.simulate("Taxi-v4", steps=500)
    assert all(taxi.action_mask(s)[a] for s, a in zip(log.state, log.action, strict=True))
    for learner in learn.q_learning, learn.posterior_sampling:
        run = learner("Taxi-v4", goal, 100)
        assert np.isfinite([run.latest[name] for name in ("value_error", "loss", "regret")]).all()
        taken = [(s, a) for s in range(500) for a, count in run.visits[s].items() if count]
        assert all(taxi.action_mask(s)[a] for s, a in taken)
        assert all(taxi.action_mask(s)[run.policy[s]] for s in range(500))  # visited or not
    run = learn.actor_critic("Taxi-v4", goal, 0)
    assert all(taxi.action_mask(s)[run.agent.act(s)] for s in range(500))
    assert run.exact == pytest.approx(banach.solve(banach.from_gymnasium(taxi), goal).start.value)


class Counter(gym.Env):
    """Pays 1, 2 and 3, by counting in something that is called P."""

    observation_space = action_space = spaces.Discrete(1)

    def __init__(self):
        self.P = np.zeros(1)

    def reset(self, *, seed=None, options=None):
        self.P[0] = 0
        return 0, {}

    def step(self, action):
        self.P[0] += 1
        return 0, self.P[0], bool(self.P[0] >= 3), False, {}


def test_copies_share_no_state():
    env = Counter()
    hooked = TransformReward(env, partial(lambda hooks, _: hooks[0](), [lambda: env.P[0]]))
    named = TransformReward(env, lambda _, core=env: core.P[0])
    for source in env, TransformReward(env, lambda _: env.P[0]), hooked, named:
        assert learn.reinforce(source, Total(), 480).latest["return"] == 6
        assert learn.q_learning(source, Total(), 31, runs=3).advance(29).latest["return"] == 6
