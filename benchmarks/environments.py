"""Steps a second of `to_gymnasium` against Gymnasium's own environments: python environments.py."""

import time

import gymnasium as gym
import numpy as np

import banach

SECONDS = 0.3


def rate(env, count: int | None) -> float:
    """Random actions, drawn beforehand, with episodes restarted as they end. The best of three."""
    space = env.single_action_space if count else env.action_space
    actions = np.random.default_rng(0).integers(space.n, size=(20, count or 50))
    actions = list(actions) if count else actions.ravel().tolist()
    env.reset(seed=0)
    best = 0.0
    for _ in range(3):
        steps, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < SECONDS:
            for action in actions:
                if env.step(action)[2] is True:
                    env.reset()
            steps += len(actions) * (count or 1)
        best = max(best, steps / elapsed)
    return best


def main() -> None:
    print("| Environment | Copies | Gymnasium, steps/s | Banach, steps/s | Ratio |")
    print("|---|--:|--:|--:|--:|")
    for name in ("FrozenLake-v1", "Taxi-v4"):
        model = banach.from_gymnasium(name)
        for count in (None, 16, 256):
            makers = [lambda name=name: gym.make(name).unwrapped] * (count or 1)
            theirs = rate(gym.vector.SyncVectorEnv(makers) if count else makers[0](), count)
            ours = rate(banach.to_gymnasium(model, count), count)
            figures = f"{theirs:,.0f} | {ours:,.0f} | {ours / theirs:.1f}"
            print(f"| {name} | {count or 'single'} | {figures} |")


if __name__ == "__main__":
    main()
