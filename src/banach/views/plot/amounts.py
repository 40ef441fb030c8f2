"""A number for each state: occupancy, the stationary distribution, empowerment, or any other."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from banach.analysis import chains, information
from banach.analysis.arguments import as_chain, as_discount
from banach.analysis.chains.policies import induced_chain
from banach.analysis.chains.shares import visits
from banach.errors import ModelError
from banach.kernels.arrays import Floats
from banach.learn.run import Run
from banach.models.arguments import require_model, stationary_policy
from banach.models.build.matrices import floats
from banach.models.chain import MarkovChain
from banach.models.mdp import MDP
from banach.models.objectives import Discounted, StateValues
from banach.models.policies.coerce import as_values
from banach.planning.beliefs.solution import BeliefSolution
from banach.planning.solution import Solution
from banach.views.layout import layout_of
from banach.views.limits import check_size
from banach.views.plot import cells, style
from banach.views.plot.style import TOKENS, styled
from banach.views.plot.subjects import policy_in
from banach.views.sheets import ENDED, NO_ACTION, Sheet, grid_sheet, map_sheet, most_informative
from banach.views.text import brief, counted, percent, sentences, shortened
from banach.views.variables import ABSENT, Variable
from banach.views.words import caveats, infinite_in_words, visits_in_words

_MOST_BARS, _MOST_MARKERS = 20, 60


@styled
def by_state(
    subject: Any,
    numbers: StateValues,
    *,
    label: str = "value",
    shares: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Any number for each state: on a grid or a map, along one variable, or as bars.

    Args:
        subject: A model, its solution, or a chain.
        numbers: In the order of its states; or for a model, a dictionary or a function.
            NaN in an array leaves a state out.
        label: What the numbers are.
        shares: Show them as percentages, and add up those of states that share a place.
    """
    if hasattr(subject, "policy"):
        subject = policy_in(subject).model
    subject = subject if isinstance(subject, MDP) else as_chain(subject)
    check_size(subject)
    if isinstance(subject, MDP) and not (isinstance(numbers, np.ndarray) and numbers.ndim == 1):
        numbers = as_values(subject, numbers, "numbers")
    if (given := floats(numbers, "numbers")).shape != (len(subject.states),):
        raise ModelError("Give one number for each state, in the order of `states`.")
    return draw(subject, given, label, label[:1].upper() + label[1:], "", shares, ax)


@styled
def occupancy(
    subject: Solution | Run | MarkovChain,
    discount: float | Discounted | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Where the process spends its time, from its start.

    For a solution or a run, time is counted as its objective counts it, unless `discount` is
    given, and stops when the episode ends. A chain needs a `discount`.
    """
    factor = None if discount is None else as_discount(discount)
    if isinstance(subject, Solution | BeliefSolution | Run):
        policy = policy_in(subject)
        own = subject.task.objective if isinstance(subject, Run) else subject.objective
        objective = own if factor is None else Discounted(factor)
        found = visits(policy.model, policy, objective)
        shares = np.where(policy.model.ended, np.nan, found.shares)
        note = sentences(caveats(subject, first=False), visits_in_words(found, objective))
        return draw(policy.model, shares, "share of time", "Occupancy", note, True, ax)
    chain = as_chain(subject)
    if factor is None:
        raise ModelError("A chain's occupancy needs a discount. For the long run, use stationary.")
    shares = np.asarray(chains.occupancy(chain, factor, normalize=True))
    note = f"From the start, discounted by {factor} a step."
    return draw(chain, shares, "share of time", "Occupancy", note, True, ax)


@styled
def stationary(subject: Solution | Run | MarkovChain, *, ax: Axes | None = None) -> Axes:
    """The stationary distribution of a chain, or of a solution's policy. If there are several,
    the mixture of them that the start leads to."""
    process: MDP | MarkovChain
    if isinstance(subject, Solution | BeliefSolution | Run):
        policy = policy_in(subject)
        process, chain = policy.model, induced_chain(stationary_policy(policy.model, policy))
    else:
        process = chain = as_chain(subject)
    count = len(chains.recurrent_classes(chain))
    note = f"One of many: the mixture of {count:,} recurrent classes that the start leads to."
    shares, title = np.asarray(chains.long_run(chain)), "Stationary distribution"
    return draw(process, shares, "share of time", title, note if count > 1 else "", True, ax)


@styled
def empowerment(model: MDP, steps: int = 1, *, ax: Axes | None = None) -> Axes:
    """How much the next `steps` actions can decide about the state reached, in bits."""
    check_size(require_model(model))
    bits = np.asarray(information.empowerment(model, steps))
    return draw(model, bits, "bits", f"Empowerment over {counted(steps, 'step')}", "", False, ax)


def draw(
    subject: MDP | MarkovChain,
    numbers: Floats,
    label: str,
    title: str,
    note: str,
    shares: bool,
    ax: Axes | None,
) -> Axes:
    """NaN leaves a state out. The form depends on the states' labels."""
    check_size(subject)
    (known, grid), text = layout_of(subject), percent if shares else brief
    ended = getattr(subject, "ended", False)
    kinds = np.where(np.isnan(numbers), np.where(ended, ENDED, NO_ACTION), 0)
    placed = np.any([each.codes != ABSENT for each in known], axis=0)
    finite = np.where(np.isfinite(numbers), numbers, 0)
    x, *rest = most_informative(known, np.where(finite > np.median(finite), 1, kinds))
    sheet: Sheet | None = None
    if shares and finite[~placed].sum() > 0.5:
        ax, more = _bars(subject, numbers, label, text, ax)  # a map would miss most of it
    elif grid or rest:
        most = cells.MOST_CELLS
        sheet = grid_sheet(grid, kinds, most) if grid else map_sheet(x, rest[0], kinds, most)
        pooled = sheet.amounts(numbers, shares=shares)
        ax = cells.frame(sheet, ax)
        places = cells.shade(ax, sheet, pooled, label, percent if shares else None)
        pooling = f"Each cell is a {'sum' if shares else 'mean'} over its states."
        more = sentences(pooling if sheet.pooled else "", infinite_in_words(numbers))
    elif x.numeric and len(x.levels) > 3:
        ax, more = _profile(x, numbers, label, shares, ax), infinite_in_words(numbers)
    else:
        ax, more = _bars(subject, numbers, label, text, ax)
    if shares and 0 < (elsewhere := finite[~placed].sum()) <= 0.5:
        more = sentences(more, f"{percent(elsewhere)} is in states not shown.")
    style.headline(ax, title, note, more)
    if sheet is not None:
        cells.write(ax, sheet, pooled, places, text, 0)
        if isinstance(subject, MDP):
            cells.mark_ends(ax, sheet, subject, terminals=shares)
    return ax


def _profile(x: Variable, numbers: Floats, label: str, shares: bool, ax: Axes | None) -> Axes:
    ax, kept = style.axes_for(ax), (x.codes != ABSENT) & np.isfinite(numbers)
    used, codes = np.unique(x.codes[kept], return_inverse=True)
    along, sums = np.array(x.levels, float)[used], np.bincount(codes, numbers[kept])
    heights = sums if shares else sums / np.bincount(codes)
    colour, few = TOKENS["series-1"], len(along) <= _MOST_MARKERS
    if shares and few and len(along) > 1:
        ax.bar(along, heights, 0.8 * np.diff(along).min(), color=colour)
    else:
        ax.plot(along, heights, color=colour, lw=2, marker="o" if few else "", ms=4)
    if shares:
        ax.set_ylim(bottom=0)
    ax.locator_params("x", integer=isinstance(x.levels, range))
    style.line_axes(ax, x.name, label, percent if shares else None)
    return ax


def _bars(
    subject: Any, numbers: Floats, label: str, text: Callable[[float], str], ax: Axes | None
) -> tuple[Axes, str]:
    shown, note = np.flatnonzero(~np.isnan(numbers)), ""
    if len(shown) > _MOST_BARS:
        note = f"The {_MOST_BARS} largest of {len(shown):,} states."
        shown = shown[np.argsort(-numbers[shown], kind="stable")[:_MOST_BARS]]
    ax = style.axes_for(ax, (style.SIZE[0], 1.3 + 0.28 * max(len(shown), 3)))
    places, lengths = list(range(len(shown))), numbers[shown]
    bars = ax.barh(places, np.where(np.isinf(lengths), 0, lengths), 0.7, color=TOKENS["series-1"])
    ax.bar_label(bars, [text(x) for x in lengths], padding=4, size=9, color=TOKENS["ink"])
    style.set_ticks(ax.yaxis, places, [shortened(subject.states[k], 30) for k in shown.tolist()])
    ax.tick_params("y", length=0, labelcolor=TOKENS["ink"], labelsize=10)
    ax.set(xticks=[], ylim=(len(shown) - 0.4, -0.6), xmargin=0.14)
    if not lengths[np.isfinite(lengths)].any():
        ax.set_xlim(0, 1)
    ax.spines[["bottom", "left"]].set_visible(False)
    style.name_axis(ax.xaxis, label)
    return ax, note
