"""Arms that pay 1 or 0."""

import math
from collections.abc import Iterator, Sequence
from typing import TypeAlias

from banach.errors import ModelError
from banach.models.build.function import MAX_STATES, from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_chances, check_counts, check_list

_Record: TypeAlias = tuple[tuple[int, int], ...]


def bandit(chances: Sequence[float] = (0.2, 0.5, 0.8)) -> MDP:
    """Pull one of several arms again and again: one state, for testing learners.

    Args:
        chances: Each arm's chance of paying 1.
    """
    check_list("chances", chances)
    arms = list(chances)
    check_chances(**{f"chances[{arm}]": chance for arm, chance in enumerate(arms)})
    return from_function(
        0, range(len(arms)), lambda _, arm: [(arms[arm], 0, 1), (1 - arms[arm], 0, 0)]
    )


def bayesian_bandit(*, arms: int = 2, pulls: int = 10) -> MDP:
    """Balance exploring and earning exactly, when the arms' chances are unknown.

    Each chance has a uniform prior. The state is every arm's (wins, losses) so far.

    Args:
        arms: How many arms there are.
        pulls: The length of an episode.
    """
    check_counts(1, 1000, arms=arms, pulls=pulls)
    if math.comb(pulls + 2 * arms, pulls) > MAX_STATES:
        raise ModelError(f"{arms} arms and {pulls} pulls make more than {MAX_STATES:,} states.")

    def outcomes(record: _Record, arm: int) -> Iterator[tuple[float, _Record, float]]:
        before, (wins, losses), after = record[:arm], record[arm], record[arm + 1 :]
        seen = wins + losses + 2
        yield (wins + 1) / seen, (*before, (wins + 1, losses), *after), 1
        yield (losses + 1) / seen, (*before, (wins, losses + 1), *after), 0

    start = ((0, 0),) * arms
    return from_function(start, range(arms), outcomes, terminal=lambda s: sum(map(sum, s)) == pulls)
