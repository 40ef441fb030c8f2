"""Q-learning's steps a second against JAX, and against an environment alone: python learning.py."""

import time
from functools import partial

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

import banach

DISCOUNT, STEP_SIZE, EPSILON = 0.99, 0.1, 0.1
GOAL = banach.Discounted(DISCOUNT)
SAME = {"step_size": STEP_SIZE, "exploration": banach.learn.EpsilonGreedy(EPSILON)}


UPDATES = (
    lambda q, s, a, change: q.at[s, a].add(change),
    lambda q, s, a, change: q.at[s, a].set(q[s, a] + change, mode="promise_in_bounds"),
    lambda q, s, a, change: jax.lax.dynamic_update_slice(q, (q[s, a] + change)[None, None], (s, a)),
)
"""The fastest counts. On some tables XLA makes the first two rewrite all of Q at every step."""


def jax_learner(env, steps: int, update):
    """A scan over padded tables, with its random numbers drawn beforehand."""
    rows = [list(choices.values()) for choices in env.P.values()]
    table = np.zeros((len(rows), len(rows[0]), max(len(o) for row in rows for o in row), 4))
    for state, row in enumerate(rows):
        for action, outcomes in enumerate(row):
            table[state, action, : len(outcomes)] = outcomes
    chances, rewards = jnp.array(table[..., 0].cumsum(-1)), jnp.array(table[..., 2])
    successors, ends = jnp.array(table[..., 1], int), jnp.array(table[..., 3], bool)
    starts = jnp.array(np.flatnonzero(env.initial_state_distrib))

    def step(carry, luck):
        q, s = carry
        a = jnp.where(luck[0] < EPSILON, (luck[1] * q.shape[1]).astype(int), q[s].argmax())
        k = (chances[s, a, :-1] <= luck[2]).sum()
        after, ended = successors[s, a, k], ends[s, a, k]
        target = rewards[s, a, k] + DISCOUNT * jnp.where(ended, 0, q[after].max())
        q = update(q, s, a, STEP_SIZE * (target - q[s, a]))
        return (q, jnp.where(ended, starts[(luck[3] * len(starts)).astype(int)], after)), None

    def run(key):
        first = jnp.zeros(table.shape[:2]), starts[0]
        return jax.lax.scan(step, first, jax.random.uniform(key, (steps, 4)))[0][0]

    return run


def rate(job, steps: int) -> float:
    """Millions of steps a second: the best of three calls, so that compiling is left out."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        jax.block_until_ready(job())
        times.append(time.perf_counter() - started)
    return steps / min(times) / 1e6


def play(env, actions: list[int]) -> None:
    env.reset(seed=0)
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()


def jax_rate(env, steps: int, runs: int) -> float:
    keys, rates = jax.random.split(jax.random.key(0), runs), []
    for update in UPDATES:
        run = jax_learner(env.unwrapped, steps, update)
        job = partial(jax.jit(jax.vmap(run)), keys) if runs > 1 else partial(jax.jit(run), keys[0])
        rates.append(rate(job, steps * runs))
    return max(rates)


def main() -> None:
    print("| Problem | Peer | Its M steps/s | Banach | Ratio |\n|---|---|--:|--:|--:|")
    for name in ("FrozenLake8x8-v1", "Taxi-v4"):
        env, model = gym.make(name), banach.from_gymnasium(name)
        actions = np.random.default_rng(0).integers(env.action_space.n, size=100_000).tolist()
        alone = partial(rate, partial(play, env, actions), len(actions))
        for peer, timing, source, steps, runs in (
            ("JAX scan", partial(jax_rate, env, 1_000_000, 1), model, 5_000_000, 1),
            ("JAX vmap, 256 seeds", partial(jax_rate, env, 10_000, 256), model, 100_000, 256),
            ("Gymnasium alone", alone, env, len(actions), 1),
        ):
            learn = partial(banach.learn.q_learning, source, GOAL, steps, runs=runs, **SAME)
            theirs, ours = timing(), rate(learn, steps * runs)
            print(f"| {name} | {peer} | {theirs:.3g} | {ours:.3g} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
