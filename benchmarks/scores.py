"""What default settings score on standard environments: python scores.py [PATTERN] [SEEDS].

Each line is a seed, with the mean of 100 fresh episodes after each quarter of the default steps.
It needs gymnasium[mujoco], and for Breakout, which runs only if asked for, ale-py and JAX.
"""

import re
import sys
import time
from functools import partial

import gymnasium as gym
import numpy as np

EPISODES = 100
CASES = [  # learner, environment, steps, score to reach
    ("random_search", "CartPole-v1", 1_000_000, 475),
    ("cross_entropy", "CartPole-v1", 1_000_000, 475),
    ("reinforce", "CartPole-v1", 1_000_000, 475),
    ("fitted_q", "CartPole-v1", 200_000, 475),
    ("actor_critic", "CartPole-v1", 300_000, 475),
    ("actor_critic", "Pendulum-v1", 300_000, -200),
    ("actor_critic", "Acrobot-v1", 300_000, -100),
    ("actor_critic", "InvertedPendulum-v5", 300_000, 950),
    ("actor_critic", "Reacher-v5", 300_000, -6),
]


def mean_return(envs, act, seed: int = 10**6) -> float:
    """Over the first episode of each lane. `act` takes and gives a batch."""
    observations, _ = envs.reset(seed=seed)
    totals, playing = np.zeros(envs.num_envs), np.ones(envs.num_envs, bool)
    while playing.any():
        observations, rewards, terminated, truncated, _ = envs.step(act(observations))
        totals += rewards * playing
        playing &= ~(terminated | truncated)
    return float(totals.mean())


def acting(agent, observations, rng=None):
    """`agent.act` for a batch."""
    rows = agent.interface.observations.numbers(observations)
    chosen = agent.best(rows, None) if rng is None else agent.sample(rows, None, rng)
    return agent.interface.actions.for_environment(chosen)


def curves(learner: str, name: str, steps: int, goal: float, seeds: int) -> None:
    import banach

    envs, reached = gym.make_vec(name, EPISODES), 0
    for seed in range(seeds):
        run = getattr(banach.learn, learner)(
            name, banach.Discounted(0.99), 0, seed=seed, record_every=steps
        )
        scores, seconds = [], 0.0
        for quarter in range(4):
            started = time.process_time()
            run.advance(steps // 4, progress=False)
            seconds += time.process_time() - started
            scores.append(mean_return(envs, partial(acting, run.agent), 10**6 + 1000 * quarter))
        reached += scores[-1] >= goal
        curve = " ".join(f"{score:8.1f}" for score in scores)
        print(f"{learner:14}{name:20}seed {seed} {curve} {seconds:5.1f} CPU s", flush=True)
    print(f"{learner:14}{name:20}{reached} of {seeds} reach {goal}", flush=True)


def regulator(seeds: int) -> None:
    """A cart on a line. The scores are exact costs, over the optimal one."""
    import banach

    cart = banach.learn.Regulator([[1, 0.2], [0, 1]], [[0.02], [0.2]], 1, 0.5, noise=0.01)
    goal, linear = banach.Discounted(0.95), banach.learn.Linear()
    for seed in range(seeds):
        run = banach.learn.actor_critic(
            cart.environment(), goal, 0, policy=linear, seed=seed, record_every=75_000
        )
        costs = [cart.evaluate(run.advance(75_000).policy, goal) for _ in range(4)]
        print(f"regulator seed {seed}", np.round(np.array(costs) / cart.solve(goal).cost, 3))


def breakout(minutes: float = 45) -> None:
    """Whole games, with sticky actions. It ends after the default steps if it has the goal.

    The limit is on CPU time, scoring included. On one idle core that is also the wall time.
    """
    import banach

    make = partial(gym.make_vec, "ale_py:ALE/Breakout-v5")
    judges, rng = make(EPISODES, reward_clipping=False), np.random.default_rng(0)
    chance = mean_return(judges, lambda _: rng.integers(4, size=EPISODES))
    print(f"Breakout, random play {chance:.2f}", flush=True)
    started, quarter, learning, score = time.perf_counter(), 75_000, 0.0, 0.0
    run = banach.learn.actor_critic(make(16), banach.Discounted(0.99), 0, record_every=quarter)
    while run.steps < 4 * quarter or score < 3 * chance:
        learning -= time.process_time()
        run.advance(quarter, progress=False)
        learning += time.process_time()
        score = mean_return(judges, partial(acting, run.agent, rng=rng), 10**6 + run.steps)
        if time.process_time() > 60 * minutes:
            sys.exit(f"Breakout's {minutes} minutes ran out before {run.steps:,} steps were scored")
        print(
            f"Breakout {run.steps:9,} steps {score:6.2f} ({score / chance:4.1f}x) "
            f"{learning:5.0f} CPU s learning, {time.process_time():5.0f} in all, "
            f"{time.perf_counter() - started:5.0f} s wall",
            flush=True,
        )


if __name__ == "__main__":
    pattern = sys.argv[1] if len(sys.argv) > 1 else ""
    if pattern == "Breakout":
        breakout()
    seeds = int(sys.argv[2]) if len(sys.argv) > 2 else 5
    if re.search(pattern, "regulator"):
        regulator(seeds)
    for case in CASES:
        if re.search(pattern, " ".join(case[:2])):
            curves(*case, seeds)
