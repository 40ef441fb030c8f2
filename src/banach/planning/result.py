"""What a solver hands back, before the user's labels and sign go on."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from banach.kernels.arrays import Floats, Indices, Mask
from banach.models.mdp import MDP
from banach.models.policies import Policy
from banach.models.policies.stage_rules import StageRules
from banach.planning.bounds.intervals import Bounds
from banach.planning.budget import Outcome as Outcome

# Why a solver stalls, in the user's words.
ROUNDING = "rounding in float64 builds up over too many steps"
OVERFLOW = "the values overflow float64"
TOO_FINE = "float64 cannot hold so large a value so finely"
SLOW = "sweeps have stopped making progress"


class Stalled(Exception):
    """Unwinds a solver that can do no better. Its argument is the obstacle."""

    outcome = Outcome.STALLED


class Result(NamedTuple):
    bounds: Bounds
    policy: Indices | StageRules
    outcome: Outcome
    method: str
    obstacle: str = ""
    """Why it stalled, if it knows."""
    after: Bounds | None = None
    """The values once the first decision is made, if they are not `bounds`."""
    relative: Floats | None = None
    """Under `Average`: the bias, roughly, and up to a constant in each class."""
    excluded: Mask | None = None
    """Under `Average`: stored pairs that lose gain, if too little for the bounds to show."""
    loops: Sequence[tuple[float, Indices]] = ()
    """For each loop behind an infinite value: that value, and the loop's pairs."""
    searched: bool = False
    """Whether the search had to go on from the first values proposed."""
    decode: Callable[[MDP, Indices], Policy] = Policy
    """That of the operator in whose codes the policy is."""
