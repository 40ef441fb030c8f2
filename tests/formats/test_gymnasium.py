import threading

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv

import banach
from banach import Discounted, FiniteHorizon, ModelError, Total, from_gymnasium


@pytest.mark.parametrize(
    ("name", "objective", "value"),
    [
        ("FrozenLake-v1", Discounted(0.99), 0.54202593),
        ("FrozenLake-v1", Total(), 14 / 17),
        ("FrozenLake-v1", FiniteHorizon(100), 0.74419029),
        ("Taxi-v4", Discounted(0.99), 6.32746431),
        ("Taxi-v4", Total(), 7.93),
        ("CliffWalking-v1", Discounted(0.99), -(1 - 0.99**13) / 0.01),
        ("CliffWalking-v1", Total(), -13),
    ],
    ids=str,
)
def test_start_values(name, objective, value):
    solution = banach.solve(from_gymnasium(gym.make(name)), objective, tolerance=1e-9)
    assert solution.start.value == pytest.approx(value, abs=1e-8)


def test_the_policy_takes_the_environments_observations():
    env = gym.make("Taxi-v4")
    solution = banach.solve(from_gymnasium(env), Discounted(0.9))
    for seed in range(5):
        state, earned, weight, terminated = env.reset(seed=seed)[0], 0, 1, False
        promised = solution.values[state]
        while not terminated:
            state, reward, terminated, truncated, _ = env.step(solution.policy[np.int64(state)])
            earned, weight = earned + weight * reward, weight * 0.9
            assert not truncated
        assert earned == pytest.approx(promised, rel=1e-5)


def test_repeated_successors_add_up_and_ending_leads_to_the_last_state():
    model = from_gymnasium("FrozenLake-v1")
    assert model.states == [*range(16), "end"]
    assert model.actions == [0, 1, 2, 3]
    assert model.actions_at("end") == []
    matrix = model.dynamics.rows.to_scipy(17).toarray()
    assert matrix[model.pair(0, 0), [0, 4]] == pytest.approx([2 / 3, 1 / 3])
    assert matrix[model.pair(14, 2), [10, 14, 15, 16]] == pytest.approx([1 / 3, 1 / 3, 0, 1 / 3])


def test_the_usual_options():
    model = from_gymnasium("CliffWalking-v1", start=0, minimize=True, terminal=lambda s: s > 40)
    assert (model.start[0], model.minimize) == (1, True)
    assert np.flatnonzero(model.dynamics.terminal()).tolist() == list(range(41, 49))


class Doubled(gym.Wrapper):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 2 * reward, *rest


class TimeLimit(Doubled):
    """Named like a harmless wrapper."""


class Taxed(FrozenLakeEnv):
    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, reward - 0.01, *rest


def lake():
    return gym.make("FrozenLake-v1")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.make("Blackjack-v1"), "Blackjack-v1 has no transition table"),
        (lambda: gym.make("CartPole-v1"), "no transition table"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle passenger"),
        (lambda: wrappers.TransformReward(lake(), abs), "TransformReward"),
        (lambda: wrappers.FlattenObservation(lake()), "FlattenObservation"),
        (lambda: wrappers.StickyAction(lake(), 0.1), "StickyAction"),
        (lambda: wrappers.TimeLimit(Doubled(lake()), 5), "Doubled"),
        (lambda: TimeLimit(lake()), "TimeLimit"),
        (Taxed, "in state 0 gave state .*, reward -0.01"),
    ],
)
def test_what_the_table_does_not_describe_is_refused(make, cause):
    with pytest.raises(ModelError, match=f"{cause}.*from_logs"):
        from_gymnasium(make())


def test_harmless_wrappers_are_accepted():
    class Tagged(gym.Wrapper):
        pass

    env = Tagged(wrappers.Autoreset(wrappers.RecordEpisodeStatistics(lake())))
    assert len(from_gymnasium(env).states) == 17


class HomeMade(gym.Env):
    def __init__(self, table, starts):
        self.P, self.starts = table, starts

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.starts[self.np_random.integers(len(self.starts))]
        return self.state, {}

    def step(self, action):
        _, self.state, reward, terminated = self.P[self.state][action][0]
        return self.state, reward, terminated, False, {}


CORRIDOR = {(0, 0): [[(1.0, (0, 1), 1, False)]], (0, 1): [[(1.0, (0, 0), 4, True)]]}


def test_a_home_made_environment_is_read_without_being_disturbed():
    env = HomeMade(CORRIDOR, [(0, 0)])
    env.reset(seed=1)
    env.step(0)
    before = env.np_random.bit_generator.state
    solution = banach.solve(from_gymnasium(env), Discounted(0.5))
    assert solution.start.value == pytest.approx(1 + 0.5 * 4)
    assert solution.policy[0, 1] == 0
    assert (env.state, env.np_random.bit_generator.state) == ((0, 1), before)


def test_a_random_start_is_not_guessed():
    env = HomeMade(CORRIDOR, [(0, 0), (0, 1)])
    with pytest.raises(ModelError, match="start="):
        from_gymnasium(env)
    assert from_gymnasium(env, start=(0, 1)).start.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("outcomes", "message"),
    [
        ([(1.0, 7, 0, False)], r"P\[0\]\[0\] leads to 7"),
        ([(1.0, 0, 0)], r"P\[0\]\[0\] must be a list of"),
        ([(0.5, 0, 0, False)], "action 0 in state 0.*0.5"),
        ([], "action 0 in state 0"),
    ],
)
def test_a_faulty_table_is_refused_by_place(outcomes, message):
    with pytest.raises(ModelError, match=message):
        from_gymnasium(HomeMade({0: {0: outcomes}}, [0]))


def test_other_things_are_refused():
    with pytest.raises(ModelError, match="Did you mean: `FrozenLake`"):
        from_gymnasium("FrozenLak-v1")
    with pytest.raises(ModelError, match="single Gymnasium environment"):
        from_gymnasium(gym.make_vec("FrozenLake-v1", 2))


class Moved(FrozenLakeEnv):
    def __init__(self, *starts):
        super().__init__()
        self.starts = starts

    def reset(self, **options):
        observation, info = super().reset(**options)
        self.s = int(self.np_random.choice(self.starts or [observation]))
        return self.s, info


@pytest.mark.slow
def test_the_start_is_where_reset_begins():
    patched = FrozenLakeEnv()
    patched.reset = lambda **_: (setattr(patched, "s", 14) or 14, {})
    for env in Moved(14), patched:
        solution = banach.solve(from_gymnasium(env), Discounted(0.99))
        assert solution.start.value == pytest.approx(0.862837, abs=1e-6)
    env = Moved()
    env.initial_state_distrib = np.eye(16)[[0, 1, 1, 1]].mean(axis=0)
    assert from_gymnasium(env).start[:2].tolist() == [0.25, 0.75]
    for env.starts in (0, 14), (0, 1):
        with pytest.raises(ModelError, match=r"does not start by initial_state_distrib.*start="):
            from_gymnasium(env)


class Picky(TaxiEnv):
    """Never begins in one of the 300 states that its parent may begin in."""

    def reset(self, *, seed=None, options=None):
        state, info = super().reset(seed=seed)
        return self.reset() if state == 1 else (state, info)


@pytest.mark.slow
def test_a_start_that_lacks_one_state_of_many_is_noticed():
    with pytest.raises(ModelError, match="does not start by initial_state_distrib"):
        from_gymnasium(Picky())


class Dry(FrozenLakeEnv):
    """Never slips, though its table says so."""

    def step(self, action):
        _, self.s, reward, terminated = self.P[self.s][action][:2][-1]
        return self.s, reward, terminated, False, {}


class Thawing(FrozenLakeEnv):
    def reset(self, **options):
        self.P[15][0] = [(1.0, 15, 1, True)]
        return super().reset(**options)


@pytest.mark.parametrize(("make", "cause"), [(Dry, "other chances"), (Thawing, "changes as it is")])
def test_chances_that_are_not_the_tables_are_refused(make, cause):
    env = make()
    with pytest.raises(ModelError, match=cause):
        from_gymnasium(env)
    assert env.P == FrozenLakeEnv().P


class Connected(HomeMade):
    def step(self, action):
        with self.lock:
            if self.sends:
                next(self.device)
            return super().step(action)


def test_what_cannot_be_copied_is_left_alone_and_refused_only_if_play_needs_it():
    env = Connected(CORRIDOR, [(0, 0)])
    env.lock, env.device, env.sends = threading.Lock(), (k for k in range(9)), False
    assert from_gymnasium(env).start.tolist() == [1, 0, 0]
    env.sends = True
    with pytest.raises(ModelError, match=r"device cannot be copied.*env.unwrapped.P"):
        from_gymnasium(env)
    assert next(env.device) == 0
    assert from_gymnasium(env.P, start=(0, 1)).start.tolist() == [0, 1, 0]


class Ridge(gym.Env):
    """Action 0 goes on with some chance, and 1 falls back. Action 2 pays well, and is masked."""

    action_space = gym.spaces.Discrete(3)

    def __init__(self, length, chance=0.5, informs=False):
        self.observation_space, self.informs = gym.spaces.Discrete(length), informs
        self.rng = np.random.default_rng(0)
        self.P = {
            s: [
                [(chance, min(s + 1, length - 1), 1, False), (1 - chance, 0, 1, False)],
                [(1.0, 0, 0, False)],
                [(1.0, 0, 100, False)],
            ]
            for s in range(length)
        }

    def info(self):
        return {"action_mask": np.int8([1, self.s % 2, 0])} if self.informs else {}

    def reset(self, *, seed=None, options=None):
        self.s = 0
        return 0, self.info()

    def step(self, action):
        assert action < 2
        outcomes = self.P[self.s][action]
        _, self.s, reward, _ = outcomes[int(self.rng.random() >= outcomes[0][0])]
        return self.s, reward, False, False, self.info()


class Masker(gym.Wrapper):
    def action_masks(self):
        return [True, self.unwrapped.s % 2 == 1, False]


@pytest.mark.parametrize("env", [Ridge(40, informs=True), wrappers.TimeLimit(Masker(Ridge(40)), 9)])
def test_masked_actions_are_left_out_even_where_play_seldom_goes(env):
    model = from_gymnasium(env)
    assert [model.actions_at(s) for s in range(40)] == [[0], [0, 1]] * 20
    assert banach.solve(model, Discounted(0.5)).start.value == pytest.approx(2)


@pytest.mark.slow
def test_a_mask_that_cannot_be_seen_is_not_guessed():
    with pytest.raises(ModelError, match="did not show the mask of state 1"):
        from_gymnasium(Masker(Ridge(2, 1e-12)))
