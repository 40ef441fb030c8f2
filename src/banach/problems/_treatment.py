"""Optimal stopping in medicine. The numbers are made up, not clinical."""

from collections.abc import Iterator

from banach.models.build.function import from_function
from banach.models.mdp import MDP
from banach.problems._checks import check_chances, check_counts, check_numbers


def treatment_timing(
    *,
    grades: int = 10,
    progression: float = 0.3,
    mortality: float = 0.3,
    risk: float = 0.1,
    years_after: float = 12.0,
) -> MDP:
    """Choose the year for a risky, once-only operation as a disease advances.

    A state is the grade of the disease, from 0, or "treated" or "dead". Rewards are
    quality-adjusted years: a year of waiting is worth 1 at grade 0, falling to 0.5 at the last.

    Args:
        grades: How many grades there are.
        progression: The yearly chance of getting one grade worse.
        mortality: The yearly chance of dying at the last grade. It grows as the grade squared.
        risk: The chance of dying in the operation at grade 0. It triples by the last grade.
        years_after: What surviving the operation is worth.
    """
    check_counts(2, 1_000_000, grades=grades)
    check_chances(progression=progression, mortality=mortality)
    check_numbers(0, 1 / 3, risk=risk)
    check_numbers(0, years_after=years_after)

    def outcomes(grade: int, action: str) -> Iterator[tuple[float, int | str, float]]:
        severity = grade / (grades - 1)
        if action == "treat":
            death = risk * (1 + 2 * severity)
            yield 1 - death, "treated", years_after
        else:
            death, quality = mortality * severity**2, 1 - severity / 2
            yield (1 - death) * (1 - progression), grade, quality
            yield (1 - death) * progression, min(grade + 1, grades - 1), quality
        yield death, "dead", 0

    return from_function(0, ["wait", "treat"], outcomes, terminal=lambda s: isinstance(s, str))
