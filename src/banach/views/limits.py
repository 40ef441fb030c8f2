"""How large a model can be drawn."""

from banach.errors import ModelError
from banach.models.chain import MarkovChain
from banach.models.computed.model import ComputedMDP
from banach.models.mdp import MDP

MOST_STATES, MOST_TRANSITIONS = 5_000_000, 200_000_000
QUICK_TRANSITIONS = 10**6


def is_large(subject: object) -> bool:
    """Whether its rows are computed, and too many to store unasked."""
    return (
        isinstance(subject, ComputedMDP) and len(subject.states) * subject.width > QUICK_TRANSITIONS
    )


def count_transitions(process: MDP | MarkovChain) -> int:
    return process.n_transitions if isinstance(process, MDP) else len(process.rows.columns)


def check_size(model: MDP | MarkovChain) -> None:
    """Pictures and reports read every label, and the rows of a model that computes them."""
    count = len(model.states)
    if count > MOST_STATES or (
        isinstance(model, ComputedMDP) and model.survey.outcomes > MOST_TRANSITIONS
    ):
        raise ModelError(
            f"Plots and reports take up to {MOST_STATES:,} states, and up to {MOST_TRANSITIONS:,} "
            f"transitions if those are computed. This is {model!r}. Draw a smaller version of it."
        )
