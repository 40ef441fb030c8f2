"""Seconds from starting a process until its policy has the score, against other libraries' PPO.

    python time_to_score.py PEERS_PYTHON [--environments ID ...] [--seeds N ...]

PEERS_PYTHON is an interpreter with stable-baselines3, sbx-rl, rejax and gymnax 0.0.9. Every 2,000
steps or so the clock stops while 100 fresh Gymnasium episodes are played. The peers have the
settings that their authors tuned for each environment. Banach has its defaults, at discount 0.99.
"""

import argparse
import statistics
import subprocess
import sys
import time
from functools import partial

GOALS = {"CartPole-v1": 475, "Pendulum-v1": -200}
DISCOUNTS = {"CartPole-v1": 0.98, "Pendulum-v1": 0.9}
EVERY, MOST_STEPS = 2000, 300_000


class Judge:
    """Ends the process once a policy has the score."""

    def __init__(self, name: str, started: float) -> None:
        self.name, self.started, self.last, self.envs = name, started, 0, None

    def __call__(self, steps: int, act) -> None:
        if steps < self.last + EVERY:
            return
        paused, self.last = time.time(), steps
        import gymnasium
        from scores import EPISODES, mean_return

        self.envs = self.envs or gymnasium.make_vec(self.name, EPISODES)
        reached = mean_return(self.envs, act, 10**6 + steps) >= GOALS[self.name]
        if reached or steps >= MOST_STEPS:
            print(paused - self.started, steps, int(reached))
            sys.exit()
        self.started += time.time() - paused


def with_banach(name: str, seed: int, judge: Judge) -> None:
    from scores import acting

    import banach

    goal = banach.Discounted(0.99)
    run = banach.learn.actor_critic(name, goal, 0, seed=seed, record_every=MOST_STEPS)
    while True:
        judge(run.advance(2048).steps, partial(acting, run.agent))


def with_baselines(library: str, name: str, seed: int, judge: Judge) -> None:
    from importlib import import_module

    import torch
    from stable_baselines3.common.callbacks import BaseCallback
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(1)  # its threads spin, and on a busy machine that costs it dearly

    class Watch(BaseCallback):
        def _on_rollout_start(self) -> None:
            judge(self.num_timesteps, lambda x: self.model.predict(x, deterministic=True)[0])

        def _on_step(self) -> bool:
            return True

    def falling(start: float):
        return lambda left: start * max(1 - (1 - left) * MOST_STEPS / 100_000, 0.01)

    if name == "CartPole-v1":
        lanes, settings = 8, {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "n_epochs": 20}
        settings |= {"learning_rate": falling(1e-3), "clip_range": falling(0.2)}
    else:
        lanes, settings = 4, {"n_steps": 1024, "learning_rate": 1e-3}
        if library == "stable_baselines3":  # SBX has no state-dependent exploration
            settings |= {"use_sde": True, "sde_sample_freq": 4}
    envs = make_vec_env(name, lanes, seed)
    ppo = import_module(library).PPO(
        "MlpPolicy", envs, gamma=DISCOUNTS[name], seed=seed, **settings
    )
    ppo.learn(MOST_STEPS + 10_000, Watch())


def with_rejax(name: str, seed: int, judge: Judge) -> None:
    import jax
    import numpy as np
    from rejax import PPO

    if name == "CartPole-v1":
        settings = {"num_envs": 5, "num_epochs": 5, "num_minibatches": 5, "learning_rate": 7.5e-4}
        settings |= {"max_grad_norm": 0.5, "agent_kwargs": {"activation": "tanh"}}
    else:
        settings = {"num_envs": 100, "num_epochs": 10, "num_minibatches": 10, "gamma": 0.995}
        settings |= {"learning_rate": 1e-3, "max_grad_norm": 10, "ent_coef": 0.0}
        settings |= {"normalize_observations": True, "agent_kwargs": {"activation": "swish"}}
    ppo, key = PPO.create(env=name, num_steps=100, **settings), jax.random.PRNGKey(seed)
    state, iterate = jax.jit(ppo.init_state)(key), jax.jit(ppo.train_iteration)

    @jax.jit
    def likeliest(state, observations):  # its own `make_act` draws, which scores less
        if ppo.normalize_observations:
            observations = ppo.normalize_obs(state.obs_rms_state, observations)
        return ppo.actor.apply(state.actor_ts.params, observations, method="_action_dist").mode()

    while True:
        state = jax.block_until_ready(iterate(state))
        judge(int(state.global_step), lambda x, at=state: np.asarray(likeliest(at, x)))


CONTESTANTS = {
    "Banach": with_banach,
    "SB3": partial(with_baselines, "stable_baselines3"),
    "SBX": partial(with_baselines, "sbx"),
    "rejax": with_rejax,
}


def race(peers: str, name: str, seeds: list[int]) -> None:
    times: dict[str, list[float]] = {contestant: [] for contestant in CONTESTANTS}
    for seed in seeds:
        for contestant, found in times.items():
            python = sys.executable if contestant == "Banach" else peers
            command = [python, __file__, "--play", contestant, name, str(seed), str(time.time())]
            played = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
            seconds, steps, reached = map(float, played.stdout.split()[-3:])
            found.append(seconds)
            note = "" if reached else ", and it has not got there"
            print(f"{name} seed {seed} {contestant:7}{seconds:6.2f} s {steps:8,.0f} steps{note}")
    ours = statistics.median(times["Banach"])
    for contestant, found in times.items():
        median = statistics.median(found)
        print(f"{name} median {contestant:7}{median:6.2f} s {median / ours:6.1f}x", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--play"]:
        contestant, name, seed, started = sys.argv[2:]
        CONTESTANTS[contestant](name, int(seed), Judge(name, float(started)))
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("peers")
        parser.add_argument("--environments", nargs="+", default=list(GOALS))
        parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
        arguments = parser.parse_args()
        for name in arguments.environments:
            race(arguments.peers, name, arguments.seeds)
