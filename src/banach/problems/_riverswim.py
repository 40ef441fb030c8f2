"""A test of exploration."""

from banach.models.build.function import from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_counts, check_numbers


def riverswim(*, length: int = 6, small_reward: float = 5.0, large_reward: float = 10_000.0) -> MDP:
    """Swim against the current for a large reward, or drift to a small one.

    The state is the position, from 0 at the left bank, which is the start. Swimming left always
    works. Swimming right gains a place with chance 0.3, and loses one with 0.1, or 0.7 at the end.

    Args:
        length: How many positions there are.
        small_reward: Paid for swimming left at the left bank.
        large_reward: Paid for swimming right at the far end and staying there.
    """
    check_counts(2, 1_000_000, length=length)
    check_numbers(small_reward=small_reward, large_reward=large_reward)

    def outcomes(place: int, stroke: str) -> list[tuple[float, int, float]]:
        back = max(place - 1, 0)
        if stroke == "left":
            return [(1, back, small_reward if place == 0 else 0)]
        if place == length - 1:
            return [(0.3, place, large_reward), (0.7, back, 0)]
        return [(0.3, place + 1, 0), (0.6, place, 0), (0.1, back, 0)]

    return from_function(0, ["left", "right"], outcomes)
