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


def jax_learner(env, steps: int):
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
        q = q.at[s, a].add(STEP_SIZE * (target - q[s, a]))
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


def main() -> None:
    print("| Problem | Peer | Its M steps/s | Banach | Ratio |\n|---|---|--:|--:|--:|")
    for name in ("FrozenLake8x8-v1", "Taxi-v4"):
        env, model, key = gym.make(name), banach.from_gymnasium(name), jax.random.key(0)
        scan = jax.jit(jax_learner(env.unwrapped, 5_000_000))
        mapped = jax.jit(jax.vmap(jax_learner(env.unwrapped, 100_000)))
        actions = np.random.default_rng(0).integers(env.action_space.n, size=100_000).tolist()
        for peer, job, source, steps, runs in (
            ("JAX scan", partial(scan, key), model, 5_000_000, 1),
            (
                "JAX vmap, 256 seeds",
                partial(mapped, jax.random.split(key, 256)),
                model,
                100_000,
                256,
            ),
            ("Gymnasium alone", partial(play, env, actions), env, len(actions), 1),
        ):
            learn = partial(banach.learn.q_learning, source, GOAL, steps, runs=runs, **SAME)
            theirs, ours = rate(job, steps * runs), rate(learn, steps * runs)
            print(f"| {name} | {peer} | {theirs:.3g} | {ours:.3g} | {ours / theirs:.2f} |")


if __name__ == "__main__":
    main()
