"""Observations and beliefs for episodes of a POMDP's hidden process."""

import numpy as np

from banach.kernels.beliefs.sampling import observe
from banach.models.pomdp.emissions import joint
from banach.models.pomdp.model import POMDP
from banach.sampling.alias import alias_table
from banach.sampling.episodes import Episodes


class POMDPEpisodes(Episodes):
    """Also fills `seen`, which is `len(observations)` before the first one, and `beliefs`."""

    def __init__(
        self, model: POMDP, count: int, episode_steps: int | None, believing: bool
    ) -> None:
        super().__init__(model.mdp, count, episode_steps, strict=False)
        self.pomdp, sights = model, model.sights
        self.seen = np.zeros(count, np.int64)
        self.beliefs = np.zeros((count * believing, len(model.states)))
        cells = alias_table(sights, np.arange(len(sights.columns), dtype=np.uint32)).cells
        paid = np.zeros(0, np.uint32), np.zeros(0)
        if model.payoffs is not None:
            paid = joint(model.mdp, sights).starts, model.sign * model.payoffs + 0.0
        self._tables = model.pair_table, *model.mdp.dynamics.rows, *sights, cells, *paid
        self._ended, self._ahead = model.mdp.dynamics.terminal(), np.zeros(len(model.states))

    def seed(self, rng: np.random.Generator) -> None:
        self._bits = np.random.PCG64(rng.integers(2**63))
        super().seed(rng)

    def step(self) -> None:
        before = self.states.copy()
        super().step()
        words, moved = self._bits.random_raw(len(before)), ~(self.restart | self._ended[before])
        results = self.seen, self.rewards, self.beliefs, self._ahead
        observe(*self._tables, words, moved, before, self.actions, self.states, *results)
        if self.restart.any():
            self.seen[self.restart] = len(self.pomdp.observations)
            self.beliefs[self.restart[: len(self.beliefs)]] = self.pomdp.start
