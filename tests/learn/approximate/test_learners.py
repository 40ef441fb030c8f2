import copy
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import banach
from banach import Discounted, FiniteHorizon, ModelError, Total, learn
from banach.learn import Fourier, Linear, Network, Tabular, TileCoding

GOAL = Discounted(0.9)
LEARNERS = [
    *(learn.random_search, learn.cross_entropy),
    *(learn.reinforce, learn.actor_critic, learn.fitted_q),
]


class Scripted(gym.Env):
    """Shows `show(cue, age)` for a random cue. The last step pays 1 for naming the cue."""

    action_space = spaces.Discrete(2, start=5)

    def __init__(self, space, show, length=1):
        self.observation_space, self.show, self.length = space, show, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.age = int(self.np_random.integers(2)), 0
        return self.show(self.cue, 0), {}

    def step(self, action):
        self.age += 1
        ended = self.age == self.length
        return (
            self.show(self.cue, self.age),
            float(ended and action == 5 + self.cue),
            ended,
            False,
            {},
        )


class Ladder(gym.Env):
    """0, 1, 2, 2, 2 ..., where each step from 2 pays 1."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.rung = 0
        return 0, {}

    def step(self, action):
        reward, self.rung = float(self.rung == 2), min(self.rung + 1, 2)
        return self.rung, reward, False, False, {}


def harvest(sign=1):
    def outcomes(state, action):
        gain = {"harvest": 1, "invest": 0, "collect": 3}[action]
        yield 1, "poor" if action == "harvest" else "rich", sign * gain

    def actions(state):
        return ["harvest", "invest"] if state == "poor" else ["collect"]

    return banach.from_function("poor", actions, outcomes, minimize=sign < 0)


@pytest.mark.parametrize("learner", LEARNERS)
def test_costs_forbidden_actions_and_the_steps_left(learner):
    run = learner(harvest(-1), FiniteHorizon(3), 6000)
    assert (run.policy.act("poor"), run.policy.act("rich", 2)) == ("invest", "collect")
    value = banach.evaluate(run.task.model, run.policy, FiniteHorizon(3)).start.value
    assert (run.exact, run.latest["loss"]) == pytest.approx((-6, value + 6), abs=1e-9)
    assert value == pytest.approx(-6, abs=1.5 if run.agent.random else 0)
    assert learner(harvest(), FiniteHorizon(1), 3000).policy.act("poor") == "harvest"


def test_final_values_and_regret():
    goal = FiniteHorizon(1, 0.5, final_values={"rich": 10})
    run = learn.fitted_q(harvest(), goal, 4096, epsilon=1)
    assert run.q["poor"] == {"harvest": 1, "invest": 5}
    assert run.latest["regret"] == pytest.approx(4096 * 4 / 2, rel=0.05)


@pytest.mark.parametrize("form", ["softmax", "weights"])
@pytest.mark.parametrize("baseline", [None, "constant", "learned"])
@pytest.mark.parametrize("returns", ["whole", "to_go"])
@pytest.mark.slow
def test_reinforce_steps_along_the_exact_gradient(returns, baseline, form):
    import optax

    model, goal = (
        banach.problems.random_mdp(states=4, actions=3, branching=2),
        FiniteHorizon(3, 0.5),
    )
    kind = {"returns": returns, "baseline": baseline, "policy": Tabular(form)}
    exactly = {"discount_visits": True, "optimizer": optax.sgd(0.01), "lanes": 60_000}
    run = learn.reinforce(model, goal, 180_000, **kind, **exactly, score=False)
    moved = (run.agent.parameters[:36].reshape(3, 4, 3) - (form == "weights")).sum(axis=0).ravel()
    truth = np.ravel(learn.policy_gradient(model, goal, form=form).gradient)
    assert moved @ truth / np.linalg.norm(moved) / np.linalg.norm(truth) > 0.99


@pytest.mark.parametrize("learner", [learn.actor_critic, learn.reinforce])
@pytest.mark.slow
def test_a_time_limit_is_not_an_ending(learner):
    model = banach.from_arrays(np.ones((1, 1, 1)), [[1]], axes="sas")
    small = {"batch": 32, "epochs": 2} if learner is learn.actor_critic else {}
    run = learner(model, GOAL, 20_000, episode_steps=5, **small)
    assert run.values[0] == pytest.approx(10, rel=0.02)


@pytest.mark.parametrize("cut", [None, 3])
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_every_autoreset_mode_gives_the_true_values(mode, cut):
    def make(limit=4):
        return gym.wrappers.TimeLimit(Ladder(), limit)

    env = make() if mode is None else SyncVectorEnv([make, partial(make, 5)], autoreset_mode=mode)
    run = learn.fitted_q(env, Discounted(0.5), 1000, batch=16, episode_steps=cut)
    assert [run.policy.value(rung) for rung in range(3)] == pytest.approx([0.5, 1, 2], rel=1e-6)
    assert run.history.undiscounted_return.dropna().between(*((1, 1) if cut else (2, 3))).all()


@pytest.mark.parametrize(
    "policy", [Linear(), Linear(TileCoding()), Linear(Fourier()), Linear(np.sin), Network((8,))]
)
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_works_with_every_class(learner, policy):
    env = Scripted(spaces.Box(0, 1), lambda cue, _: np.float32([cue]))
    agent = learner(env, Total(), 2048, policy=policy).policy
    assert [agent.act([0.0]), agent.act([1.0])] == [5, 6]


def test_a_stack_remembers_and_dictionaries_are_read():
    space = spaces.Dict(sign=spaces.Discrete(3, start=-1), other=spaces.MultiBinary(1))
    env = Scripted(space, lambda cue, age: {"sign": -1 if age else cue, "other": np.int8([1])}, 2)
    for policy in (Tabular(stack=2), Linear(stack=2)):
        agent = learn.actor_critic(env, Total(), 3000, policy=policy).policy
        for cue in (0, 1):
            agent.reset()
            assert [agent.act(env.show(cue, age)) for age in (0, 1)][1] == 5 + cue


@pytest.mark.slow
def test_a_network_learns_from_pixels():
    def show(cue, _):
        return np.roll(
            np.pad(np.full((9, 9, 3), 255, np.uint8), [(0, 15), (0, 9), (0, 0)]), 9 * cue, 1
        )

    env = Scripted(spaces.Box(0, 255, (24, 18, 3), np.uint8), show)
    agent = learn.actor_critic(env, Total(), 800, batch=16).policy
    assert [agent.act(show(cue, 0)) for cue in (0, 1)] == [5, 6]
    for wrong in (show(0, 0) / 255, show(0, 0).transpose(2, 0, 1)):
        with pytest.raises(ModelError, match=r"uint8 picture of shape \(24, 18, 3\)"):
            agent.act(wrong)


@pytest.mark.slow
def test_cartpole_is_balanced():
    agent, env = learn.actor_critic("CartPole-v1", GOAL, 15_000).policy, gym.make("CartPole-v1")
    observation = env.reset(seed=0)[0]
    for _ in range(150):
        observation, _, fell, *_ = env.step(agent.act(observation))
        assert not fell


@pytest.mark.parametrize(
    ("learner", "source"),
    [
        *((x, "CartPole-v1") for x in LEARNERS),
        (learn.actor_critic, "Pendulum-v1"),
        (learn.actor_critic, harvest()),
        (learn.fitted_q, "Taxi-v4"),
    ],
)
@pytest.mark.slow
def test_a_saved_run_resumes_to_the_same_result(learner, source, tmp_path):
    settings = {"record_every": 1000, "runs": 2, "lanes": 8}
    banach.save(learner(source, GOAL, 1357, **settings), tmp_path / "run.banach")
    banach.save(banach.load(tmp_path / "run.banach"), tmp_path / "run.banach")
    run, whole = banach.load(tmp_path / "run.banach"), learner(source, GOAL, 2500, **settings)
    if isinstance(source, str):
        with pytest.raises(ModelError, match="attach"):
            run.advance(100)
        with pytest.raises(ModelError, match="not the environment"):
            run.attach("MountainCar-v0")
        run.attach(source)
    run.advance(2500 - run.steps)
    assert np.array_equal(run.agent_of(1).parameters, whole.agent_of(1).parameters)
    assert not np.array_equal(run.agent_of(0).parameters, run.agent_of(1).parameters)
    assert run.histories.equals(whole.histories)


def test_features_are_given_again_after_loading(tmp_path):
    run = learn.reinforce("CartPole-v1", GOAL, 1000, policy=Linear(np.tanh))
    banach.save(run, tmp_path / "run.banach")
    loaded = banach.load(tmp_path / "run.banach")
    with pytest.raises(ModelError, match="features"):
        loaded.policy.act(np.ones(4))
    loaded.attach("CartPole-v1", features=np.tanh)
    assert loaded.policy.value(np.ones(4)) == run.policy.value(np.ones(4))


def test_a_diverging_run_keeps_its_last_good_policy():
    env = learn.Regulator(0.9, 1).environment()
    with pytest.raises(learn.Diverged, match="diverged after") as caught:
        learn.actor_critic(env, GOAL, 50_000, policy=Linear(), step_size=50)
    assert np.abs(caught.value.run.agent.parameters).max() < 1
    with pytest.raises(learn.Diverged):
        caught.value.run.advance(1)


def test_what_is_unsupported_is_refused_by_name():
    env = Scripted(spaces.Text(5), lambda cue, _: "ab"[cue])
    with pytest.raises(ModelError, match="Text space"):
        learn.reinforce(env, GOAL)
    agent = learn.fitted_q(env, Total(), 512, policy=Linear(ord)).policy
    assert (agent.act("a"), agent.act("b")) == (5, 6)
    for call, complaint in [
        (partial(learn.fitted_q, "Pendulum-v1", GOAL), "discrete actions"),
        (partial(learn.reinforce, "CartPole-v1", GOAL, policy=Tabular()), "in a Box"),
        (partial(learn.reinforce, "CartPole-v1", GOAL, policy=Linear(Fourier())), "entry 1"),
        (partial(learn.reinforce, harvest(), GOAL, policy=Linear(Fourier())), "'poor'"),
        (partial(learn.actor_critic, harvest(), banach.Average()), "Average"),
    ]:
        with pytest.raises(ModelError, match=complaint):
            call()


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_mask_that_comes_and_goes_is_obeyed(learner):
    class Guarded(gym.Wrapper):
        def step(self, action):
            assert self.env.age == 0 or action == 6
            *outcome, ended, cut, _ = self.env.step(action)
            return *outcome, ended, cut, {} if ended else {"action_mask": np.int8([0, 1])}

    env = Guarded(Scripted(spaces.Discrete(2), lambda cue, _: cue, 2))
    for source in (env, SyncVectorEnv([partial(copy.deepcopy, env)] * 4)):
        run = learner(source, Total(), 2000, record_every=2000)
        assert run.latest["return"] == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("learner", [learn.actor_critic, learn.fitted_q])
@pytest.mark.slow
def test_the_units_of_the_rewards_do_not_matter(learner, unit):
    run = learner(harvest(unit), Discounted(0.5), 12_000, policy=Network((8,)), episode_steps=3)
    assert run.policy.act("poor") == "invest"
    assert run.values[1] == pytest.approx(6 * unit, rel=0.1)


def choice(first, second):
    """Each is a list of (probability, reward, how many steps the episode then takes)."""

    def outcomes(state, action):
        if state != "start":
            return [(1, state - 1, 0)]
        return [(p, steps - 1, r) for p, r, steps in {"first": first, "second": second}[action]]

    def actions(state):
        return ["first", "second"] if state == "start" else ["wait"] * (state > 0)

    return banach.from_function("start", actions, outcomes)


@pytest.mark.parametrize(
    ("better", "settings"),
    [
        ([(0.98, 0, 1), (0.02, 100, 1)], {"steps": 10_000}),
        ([(1, 3, 8)], {"steps": 2000, "step_size": 0.02, "lanes": 1, "baseline": None}),
    ],
)
@pytest.mark.slow
def test_rare_prizes_and_long_episodes_count_in_full(better, settings):
    run = learn.reinforce(choice([(1, 1, 1)], better), Total(), runs=3, **settings)
    assert [run.policy_of(k).act("start") for k in range(3)] == ["second"] * 3


def test_an_actor_critic_can_learn_from_each_single_step():
    model = choice([(1, 1, 1)], [(1, 2, 1)])
    run = learn.actor_critic(model, Total(), 600, lanes=1, batch=1, clip=None, record_every=200)
    assert run.latest["return"] > 1.9


def test_a_deviation_stops_at_the_width_of_the_bounds():
    env = Scripted(spaces.Box(0, 1), lambda cue, _: np.float32([cue]))
    env.action_space = spaces.Box(0, 1, ())
    run = learn.actor_critic(env, Total(), 2048, policy=Linear(), step_size=1)
    assert np.exp(run.agent.own) == pytest.approx([2])


def test_raw_observations_are_not_clipped():
    env = Scripted(spaces.Box(-99, 99, (2,)), lambda cue, _: np.float32([20, 20 + 40 * cue]))
    agent = learn.fitted_q(env, Total(), 2048, normalize=False).policy
    assert [agent.act([20, 20]), agent.act([20, 60])] == [5, 6]


def test_a_models_features_are_given_again_after_loading(tmp_path):
    def place(state):
        return divmod(state, 4)

    begin = partial(learn.fitted_q, "FrozenLake-v1", GOAL, policy=Linear(place), score=False)
    banach.save(begin(600), tmp_path / "run.banach")
    run = banach.load(tmp_path / "run.banach").attach("FrozenLake-v1", features=place)
    assert np.array_equal(run.advance(1000).values, begin(1600).values)


def test_so_they_are_for_a_run_that_samples_its_model(tmp_path):
    model = banach.from_arrays(np.eye(3)[[[0, 1], [1, 2], [2, 0]]], [[0, 1], [2, 0], [0, 1]])
    features = np.eye(3).__getitem__
    run = learn.fitted_q(model, GOAL, 600, policy=Linear(features), score=False)
    banach.save(run, tmp_path / "run.banach")
    loaded = banach.load(tmp_path / "run.banach").attach(features=features)
    assert np.array_equal(loaded.advance(2000).values, run.advance(2000).values)
    assert run.values.all()


def test_a_run_that_never_updated_says_so(capsys):
    assert learn.reinforce(harvest(), GOAL, 1500).updates == 0
    assert "learned nothing yet" in capsys.readouterr().err
    assert learn.reinforce(harvest(), GOAL, 1600).updates == 1
    assert not capsys.readouterr().err


def test_an_agent_checks_what_it_is_asked():
    agent = learn.fitted_q(choice([(1, 1, 1)], [(1, 2, 2)]), Total(), 512, policy=Linear()).agent
    assert agent.value(0) == 0
    with pytest.raises(ModelError, match="0 is terminal"):
        agent.act(0)
    with pytest.raises(ModelError, match="`rng` must be"):
        agent.act("start", rng=3)
    agent = learn.fitted_q(Ladder(), GOAL, 0).agent
    with pytest.raises(ModelError, match=r"1\.5 must be in whole numbers"):
        agent.act(1.5)
    with pytest.raises(ModelError, match="observation 3 is outside"):
        agent.act(3)
    with pytest.raises(ModelError, match="a reward that is one number"):
        learn.reinforce(gym.wrappers.TransformReward(Ladder(), lambda r: [r, r]), GOAL)
    with pytest.raises(ModelError, match="`stack` must be"):
        Linear(stack=10**9)


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_a_cut_episode_is_completed_under_its_own_mask(mode):
    class Toll(gym.Env):
        """Action 1 pays 1, and action 0 pays 0 and ends. At the time limit only 0 is allowed."""

        observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return 0, {}

        def step(self, action):
            return 0, float(action), not action, bool(action), {"action_mask": np.int8([1, 0])}

    env = Toll() if mode is None else SyncVectorEnv([Toll] * 4, autoreset_mode=mode)
    assert learn.fitted_q(env, GOAL, 400, batch=40).policy.value(0) == 1


@pytest.mark.slow
def test_copies_keep_what_was_changed_after_an_environment_was_built():
    class Rebuilt(Scripted, gym.utils.EzPickle):
        def __init__(self):
            gym.utils.EzPickle.__init__(self)
            Scripted.__init__(self, spaces.Discrete(2), lambda cue, _: cue)

    env = gym.wrappers.TimeLimit(Rebuilt(), 9)
    env.unwrapped.length = 4
    assert learn.actor_critic(env, Total(), 1280).latest["episodes"] == 1280 / 4
    assert learn.q_learning(env, Total(), 1280, runs=2).latest["episodes"] == 1280 / 4
