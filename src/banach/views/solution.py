"""A solution in words, as a table and as JSON fields."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from banach.kernels.arrays import Floats
from banach.lazy import pd
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP
from banach.models.objectives import Objective
from banach.views import text
from banach.views.text import (
    counted,
    lower_bound,
    number,
    printable,
    rough,
    upper_bound,
)

if TYPE_CHECKING:
    from banach.planning.beliefs.solution import BeliefSolution
    from banach.planning.solution import Solution

_NUMBERS = {"value": number, "lower": lower_bound, "upper": upper_bound, "bias": number}
_MOST_LOOPS, _MOST_STEPS = 3, 8


def digits_of(values: Floats, tolerance: float | None) -> int:
    """Enough significant digits to show the accuracy that was asked for."""
    if not tolerance or not math.isfinite(tolerance):
        return text.DIGITS
    if not (sizes := np.abs(values[np.isfinite(values)])).any():
        return text.DIGITS
    needed = math.floor(math.log10(sizes.max())) - math.floor(math.log10(tolerance)) + 2
    return min(max(needed, text.DIGITS), 17)


def objective_in_words(objective: Objective, minimize: bool) -> str:
    """Such as "the expected cost, discounted by 0.95 a step"."""
    return objective.sentence("cost" if minimize else "reward")


def task_in_words(objective: Objective, minimize: bool, optimal: bool = True) -> str:
    """What was asked for. `optimal` is false where a given policy is priced."""
    verb = "Minimize" if minimize else "Maximize"
    goal = objective_in_words(objective, minimize)
    return f"{verb} {goal}" if optimal else f"Follow the policy, and find {goal}"


def facts(solution: "Solution", loss: float | None, digits: int) -> list[tuple[str, str]]:
    """What was asked, the answer, and what is proven."""
    model, optimal = solution.model, not solution.evaluated
    computed = "computed " if isinstance(model, ComputedMDP) else ""
    sizes = (
        counted(len(model.states), "state"),
        counted(len(model.actions), "action"),
        counted(model.n_outcomes, f"{computed}transition"),
    )
    entries = [
        ("Model", ", ".join(sizes)),
        ("Objective", task_in_words(solution.objective, model.minimize, optimal)),
        ("Method", solution.method),
        ("Start", start_in_words(solution.model)),
        ("Value", _value_in_words(solution, digits)),
        ("Guarantee", _guarantee(solution, optimal)),
    ]
    if solution.objective.per_step and solution.bias is None:
        entries.append(("Bias", "Not shown, since too few of its digits are proven."))
    if loss is not None:
        words = loss_in_words(loss, digits=2 if optimal else 4)
        entries.append(("Loss", words if loss else "None: no policy does better in any state."))
    return entries + [("Loop", words) for words in loops_in_words(solution, ", which --json lists")]


def start_in_words(model: MDP) -> str:
    if (support := model.start_support) is None:
        return f"Spread evenly over {counted(int(np.count_nonzero(~model.ended)), 'state')}"
    possible, chances = support
    if len(possible) == 1:
        return printable(model.states[int(possible[0])])
    spread = "Spread evenly" if np.ptp(chances) == 0 else "Spread"
    return f"{spread} over {counted(len(possible), 'state')}"


def _value_in_words(solution: "Solution", digits: int) -> str:
    value, lower, upper = solution.start
    if math.isnan(value):
        return "Undefined at the start, which mixes states worth inf and -inf"
    if lower == upper and not math.isfinite(value):
        return f"{value} at the start"
    return (
        f"{number(value, digits)} at the start, "
        f"surely between {lower_bound(lower, digits)} and {upper_bound(upper, digits)}"
    )


def _guarantee(solution: "Solution", optimal: bool) -> str:
    values, lower, upper = solution.values, solution.lower, solution.upper
    open_ = lower < upper  # a value that the policy leaves open is NaN
    truth = "the true optimum" if optimal else "the policy's true value"
    if not open_.any():
        return f"Before rounding for display, every value is exactly {truth}."
    if not (np.isfinite(lower) & np.isfinite(upper)).all(where=open_):
        return f"The bounds hold {truth}, but some are still infinite."
    gaps = np.zeros_like(values)  # one array for both sides: there may be very many states
    sides = (upper, values), (values, lower)
    error = np.nextafter(max(np.subtract(*x, out=gaps, where=open_).max() for x in sides), np.inf)
    return f"Before rounding for display, every value is within {upper_bound(error, 2)} of {truth}."


def loss_in_words(
    loss: float, digits: int, policy: str = "this one", at: str = " in any state"
) -> str:
    if loss == 0:
        return f"No policy does better{at}."
    if math.isinf(loss):
        return "No finite bound on how much better another policy does."
    return f"No policy beats {policy} by more than {upper_bound(loss, digits)}{at}."


def loops_in_words(solution: "Solution", unlisted: str) -> Iterator[str]:
    """`unlisted` ends the sentence that counts the rest."""
    cause = "since it never ends" if solution.objective.must_end else "by repeating for ever"
    for loop in solution.loops[:_MOST_LOOPS]:
        steps = [f"{printable(s)} ({printable(a)})" for s, a in loop.steps[:_MOST_STEPS]]
        if len(loop.steps) > _MOST_STEPS:
            steps.append(f"... {counted(len(loop.steps), 'step')} in all")
        yield f"Worth {loop.value}, {cause}: {', '.join(steps)}"
    if len(solution.loops) > _MOST_LOOPS:
        yield f"And {len(solution.loops) - _MOST_LOOPS:,} more{unlisted}."


def state_table(solution: "Solution", frame: "pd.DataFrame", digits: int) -> str:
    """Some rows of `solution.to_frame()`, for a terminal."""
    columns = state_columns(solution, frame, digits)
    return text.table(list(columns), zip(*columns.values(), strict=True), [*_NUMBERS, "margin"])


def state_columns(solution: "Solution", frame: "pd.DataFrame", digits: int) -> dict[str, list[Any]]:
    """Some rows of `solution.to_frame()` in words, with bounds rounded outwards."""
    columns = {
        "state": [solution.model.states[position] for position in frame.index],
        "action": actions_in_words(solution, frame.index),
    }
    for name, write in _NUMBERS.items():
        if name in frame:
            columns[name] = [blank_if_nan(value, write, digits) for value in frame[name]]
    if (choice := frame["second_best"].notna()).any():
        columns["second best"] = list(frame["second_best"].astype(object).where(choice, ""))
        columns["margin"] = [
            "tied" if tied else "" if math.isnan(margin) else rough(margin)
            for margin, tied in zip(frame["margin"], frame["tied"], strict=True)
        ]
    return columns


def blank_if_nan(value: float, write: Callable[[float, int], str], digits: int) -> str:
    """A state has no value if the policy may lead from it to one that it gives no action."""
    return "" if math.isnan(value) else write(value, digits)


def actions_in_words(solution: "Solution", positions: Iterable[int]) -> list[str]:
    states, ended, policy = solution.model.states, solution.model.ended, solution.policy
    return [
        "(terminal)" if ended[k] else action_in_words(policy.choice(states[k])) for k in positions
    ]


def action_in_words(action: object) -> str:
    if action is None or action == {}:
        return "(no action)"
    if isinstance(action, Mapping):
        return ", ".join(f"{name} {number(100 * chance, 3)}%" for name, chance in action.items())
    return str(action)


def answer_fields(solution: "Solution | BeliefSolution", loss: float | None) -> dict[str, Any]:
    stated = {name: x for name, x in vars(solution.objective).items() if name != "final_values"}
    return {
        "start": solution.start._asdict(),
        "converged": solution.converged,
        "loss": loss,
        "objective": {"name": type(solution.objective).__name__, **stated},
        "minimize": solution.model.minimize,
        "method": solution.method,
    }


def json_fields(solution: "Solution", loss: float | None) -> dict[str, Any]:
    """Everything but the table."""
    return answer_fields(solution, loss) | {
        "loops": [
            {"value": loop.value, "steps": [{"state": s, "action": a} for s, a in loop.steps]}
            for loop in solution.loops
        ],
    }
