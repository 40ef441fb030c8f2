"""The partially observable decision process."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from banach.display import Displayed
from banach.errors import ModelError
from banach.kernels.arrays import NONE, Floats, Indices, Mask
from banach.linalg.rows import Rows, owners_of
from banach.models.build.boundary import Start, start_distribution
from banach.models.build.faults import Faults
from banach.models.build.matrices import check_size
from banach.models.labels import Label, Labels
from banach.models.mdp import MDP
from banach.models.numbers import read_only
from banach.models.objectives import stated_discount
from banach.models.pomdp.emissions import emissions_from, joint, paying

if TYPE_CHECKING:
    import pandas as pd


class POMDP(Displayed):
    """An MDP whose state is hidden: after each action the agent gets only an observation.

    Args:
        mdp: The hidden process. Every state that is not terminal must allow every action.
        observe: `observe(action, next_state)` yields `(probability, observation)`, or returns a
            mapping from observations to probabilities. Or an array [action, next state,
            observation], a matrix for each action, or one matrix for all actions.
        observation_names: Labels for the last axis of an array, in place of 0..n-1.
        rewards: `rewards(state, action, next_state, observation)`, if they depend on the
            observation. They replace those of `mdp`.
        discount: Makes the objective optional in `solve` and `evaluate`.
    """

    mdp: MDP
    """The same problem with the state in view."""
    observations: Labels
    sights: Rows
    """`emissions`, for kernels, which compile once if it is writeable. Nothing may write to it."""
    payoffs: Floats | None
    """If rewards depend on the observation: one for each `joint` outcome, in the user's sign."""

    def __init__(
        self,
        mdp: MDP,
        observe: Any,
        *,
        observation_names: Iterable[Label] | None = None,
        rewards: Callable[[Any, Any, Any, Any], float] | None = None,
        discount: float | None = None,
    ) -> None:
        _check_actions(mdp := mdp.store() if isinstance(mdp, MDP) else mdp)
        if discount is not None:
            mdp = replace(mdp, discount=stated_discount(discount))
        observations, emissions = emissions_from(mdp, observe, observation_names)
        payoffs = None
        if rewards is not None:
            mdp, payoffs = paying(mdp, observations, emissions, rewards)
        self._hold(mdp, observations, emissions, payoffs)

    @classmethod
    def of_rows(
        cls, mdp: MDP, observations: Labels, emissions: Rows, payoffs: Floats | None
    ) -> "POMDP":
        """From emissions that are already checked."""
        _check_actions(mdp)
        model = cls.__new__(cls)
        model._hold(mdp, observations, emissions, payoffs)
        return model

    def _hold(self, mdp: MDP, observations: Labels, sights: Rows, payoffs: Floats | None) -> None:
        payoffs = None if payoffs is None else read_only(payoffs)
        vars(self).update(mdp=mdp, observations=observations, sights=sights, payoffs=payoffs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.of_rows, (self.mdp, self.observations, self.sights, self.payoffs)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A POMDP cannot be changed. Build another.")

    @property
    def states(self) -> Labels:
        """The hidden states, in the order of a belief."""
        return self.mdp.states

    @property
    def actions(self) -> Labels:
        """Each is allowed in every state that is not terminal."""
        return self.mdp.actions

    @property
    def emissions(self) -> Rows:
        """The observations' chances, in row `action * len(states) + next_state`. Read-only."""
        return Rows._make(read_only(part.view()) for part in self.sights)

    @property
    def start(self) -> Floats:
        """The belief before the first action."""
        return self.mdp.start

    @property
    def minimize(self) -> bool:
        """Whether the rewards are costs."""
        return self.mdp.minimize

    @property
    def sign(self) -> float:
        """Turns the user's numbers into ones to maximise, and back."""
        return self.mdp.sign

    @property
    def discount(self) -> float | None:
        """The discount that came with the model, if any."""
        return self.mdp.discount

    @cached_property
    def pair_table(self) -> Indices:
        """Each pair's position in `mdp`, actions x states. Terminal states have `NONE`."""
        table = np.full((len(self.actions), len(self.states)), NONE, np.uint32)
        pairs = np.arange(len(self.mdp.pair_actions))
        table[self.mdp.pair_actions, self.mdp.dynamics.pair_states()] = pairs
        return table

    @cached_property
    def reward_sizes(self) -> Floats:
        """The expected absolute reward of each pair of `mdp`."""
        if self.payoffs is None:
            return self.mdp.dynamics.sizes()
        cases = joint(self.mdp, self.sights)
        chances = cases.chances * np.repeat(self.mdp.dynamics.rows.weights, np.diff(cases.starts))
        return np.asarray(np.bincount(cases.pairs, chances * np.abs(self.payoffs)), np.float64)

    @cached_property
    def finished(self) -> Mask:
        """The states that are terminal, or are never left and never pay."""
        rows, owners = self.mdp.dynamics.rows, self.mdp.dynamics.pair_states()
        stays = (np.diff(rows.starts) == 1) & (rows.columns[rows.starts[:-1]] == owners)
        finished = np.ones(len(self.states), bool)
        finished[owners[~stays | (self.reward_sizes > 0)]] = False
        return read_only(finished)

    def to_frame(self) -> "pd.DataFrame":
        """The rows of `mdp.to_frame()`, split by observation. The probability is that of both."""
        mdp = self.mdp
        moves = mdp.dynamics.rows if mdp.outcomes is None else mdp.outcomes.rows
        taken = mdp.pair_actions[owners_of(moves.starts)]
        arrived = taken * np.uint32(len(self.states)) + moves.columns
        check_size(int(np.diff(self.sights.starts)[arrived].sum()), "transitions")
        seen = self.sights.take(arrived)
        frame = mdp.to_frame().take(owners_of(seen.starts)).reset_index(drop=True)
        frame.insert(3, "observation", self.observations.take(seen.columns))
        frame["probability"] *= seen.weights
        if self.payoffs is not None:
            frame[frame.columns[-1]] = self.payoffs
        return frame

    def belief(self, given: Start = None) -> Floats:
        """A probability for each of `states`: from a state, a mapping or an array; or the start."""
        if given is None:
            return self.start.copy()
        if isinstance(given, tuple) and given not in self.states and len(given) == len(self.states):
            given = list(given)
        faults = Faults()
        try:
            chances = start_distribution(self.states, given, self.mdp.dynamics.terminal(), faults)
            faults.refuse()
        except ModelError as error:
            words = str(error).replace("Start state", "State", 1).replace("`start`", "A belief", 1)
            raise ModelError(words.replace("the start ", "the belief ", 1)) from None
        return chances

    def observation_probabilities(self, belief: Start, action: Label) -> Floats:
        """The chance of each of `observations` after taking the action."""
        seen, _, chances = self._arrivals(self.belief(belief), action)
        shares: Floats = np.bincount(seen, chances, len(self.observations)) / chances.sum()
        return shares

    def update(self, belief: Start, action: Label, observation: Label) -> Floats:
        """The belief after an action and its observation, by Bayes' rule."""
        before, wanted = self.belief(belief), self.observations.index(observation)
        seen, states, chances = self._arrivals(before, action)
        after = np.bincount(states, chances * (seen == wanted), len(self.states))
        if not after.any():
            possible = Labels(self.observations.take(np.unique(seen)).tolist(), "observation")
            raise ModelError(
                f"Observation {observation!r} is impossible after action {action!r} from the "
                f"belief {self._in_words(before)}. The possible ones are {possible}."
            )
        posterior: Floats = after / after.sum()
        return posterior

    def filter(self, history: Iterable[tuple[Label, Label]], belief: Start = None) -> Floats:
        """The beliefs along `(action, observation)` pairs: a row for the start, then one each."""
        beliefs = [self.belief(belief)]
        for number, step in enumerate(history, start=1):
            if not isinstance(step, tuple | list | np.ndarray) or len(step) != 2:
                raise ModelError(f"Step {number} is {step!r}, not an (action, observation) pair.")
            try:
                beliefs.append(self.update(beliefs[-1], *step))
            except ModelError as error:
                raise ModelError(f"At step {number} of the history: {error}") from None
        return np.array(beliefs)

    def _arrivals(self, belief: Floats, action: Label) -> tuple[Indices, NDArray[np.intp], Floats]:
        """Each observation and next state, with their chance. To act is not to have ended."""
        position, count = self.actions.index(action), len(self.states)
        held = np.flatnonzero((belief > 0) & ~self.mdp.dynamics.terminal())
        if not len(held):
            raise ModelError(f"The episode has ended: the belief is {self._in_words(belief)}.")
        moves = self.mdp.dynamics.rows.take(self.pair_table[position, held])
        shares = moves.weights * np.repeat(belief[held], np.diff(moves.starts))
        ahead = np.bincount(moves.columns, shares, count)
        reached = np.flatnonzero(ahead)
        seen = self.sights.take((position * count + reached).astype(np.uint32))
        states = np.repeat(reached, np.diff(seen.starts))
        return seen.columns, states, seen.weights * ahead[states]

    def _in_words(self, belief: Floats) -> str:
        likeliest = np.argsort(-belief, kind="stable")[: min(5, np.count_nonzero(belief))].tolist()
        shown = ", ".join(f"{self.states[s]!r}: {belief[s]:.3g}" for s in likeliest)
        return f"{{{shown}, ...}}" if np.count_nonzero(belief) > 5 else f"{{{shown}}}"

    def __repr__(self) -> str:
        return (
            f"POMDP({len(self.states):,} states, {len(self.actions):,} actions, "
            f"{len(self.observations):,} observations, "
            f"{self.mdp.sense})"
        )


def require_pomdp(model: object) -> POMDP:
    if not isinstance(model, POMDP):
        raise ModelError(f"The model must be a POMDP, not {type(model).__name__}.")
    return model


def _check_actions(mdp: object) -> None:
    if not isinstance(mdp, MDP):
        raise ModelError(
            f"A POMDP is built on an MDP, not on a {type(mdp).__name__}. "
            "Make that first, with banach.from_function, from_arrays or from_table."
        )
    choices, faults = np.diff(mdp.dynamics.first_pair), Faults()

    def describe(position: int) -> str:
        state = mdp.states[position]
        missing = next(a for a in mdp.actions if a not in mdp.actions_at(state))
        return (
            f"State {state!r} does not allow action {missing!r}. An agent that cannot see the "
            "state may try any action, so say what it does there: perhaps nothing, at a penalty."
        )

    faults.add_where((choices > 0) & (choices < len(mdp.actions)), describe)
    faults.refuse()
