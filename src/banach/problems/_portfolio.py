"""Rebalancing between cash and one risky asset."""

import math
from collections.abc import Iterator

from banach.errors import ModelError
from banach.models.build.function import from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_chances, check_counts, check_numbers


def portfolio(
    *, win: float = 0.55, gain: float = 0.2, loss: float = 0.2, cost: float = 0.005, steps: int = 50
) -> MDP:
    """Choose the share of wealth to risk, when trading costs money.

    The state is the share now held, and the action is the share to trade to. The reward is the
    growth of log wealth. With no cost, the best share is Kelly's: win / loss - (1 - win) / gain.

    Args:
        win: The chance that the asset rises in a period.
        gain: The fraction by which it then rises.
        loss: The fraction by which it otherwise falls.
        cost: The fee, as a fraction of the amount traded.
        steps: Shares are multiples of 1 / steps. One in between goes to either side at random.
    """
    check_chances(win=win, loss=loss, cost=cost)
    check_numbers(0, gain=gain)
    check_counts(1, 2000, steps=steps)
    if 1 in (loss, cost):
        raise ModelError("loss and cost must be below 1: the log of no wealth is not finite.")

    def outcomes(held: float, target: float) -> Iterator[tuple[float, float, float]]:
        fee = math.log1p(-cost * abs(target - held))
        for chance, change in ((win, gain), (1 - win, -loss)):
            growth = fee + math.log1p(target * change)
            below, part = divmod(steps * target * (1 + change) / (1 + target * change), 1)
            yield chance * (1 - part), below / steps, growth
            yield chance * part, min(below + 1, steps) / steps, growth

    return from_function(0.0, [k / steps for k in range(steps + 1)], outcomes)
