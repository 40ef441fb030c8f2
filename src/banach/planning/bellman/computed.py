"""The home of computed rows on this machine's cores."""

from banach.kernels.arrays import Floats, Indices
from banach.kernels.computed import loops
from banach.models.computed.model import ComputedMDP
from banach.planning.bellman.protocol import Pay, Span
from banach.planning.bellman.vectors import LocalHome, whole


class ComputedHome(LocalHome):
    """A `Home` whose choices are positions in the model's actions."""

    def __init__(self, model: ComputedMDP) -> None:
        super().__init__(len(model.states))
        self.model, self.breadth = model, sum(model.states.shape)
        self.survey = model.survey  # before any sweep, which trusts each next state to be in range

    def bound(
        self,
        values: Floats,
        policy: Indices,
        below: Floats,
        above: Floats,
        discount: float,
        *,
        fixed: bool = False,
        paid: bool = True,
        anchored: bool = True,
    ) -> Span:
        model = self.model
        arguments = values, policy, below, above, discount, model.sign * paid, fixed, anchored
        kernel = model.kernel(loops.bound_states)
        return whole(model.over_states(kernel, self.begin, self.end, *arguments))

    def follow(
        self,
        values: Floats,
        policy: Indices,
        out: Floats,
        discount: float,
        *,
        stride: float = 1.0,
        pay: Pay = Pay.REWARDS,
    ) -> Span:
        model, (paid, sizes) = self.model, pay.value
        arguments = values, policy, out, discount, model.sign * paid, sizes, stride
        kernel, width = model.kernel(loops.follow_states), model.definition.n_events
        return whole(model.over_states(kernel, self.begin, self.end, *arguments, width=width))
