"""What a solver is asked."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from banach.errors import ModelError
from banach.kernels.arrays import Floats, Indices
from banach.kernels.runtime.mpi import Communicator
from banach.models.computed.functions import fingerprint
from banach.models.mdp import MDP
from banach.models.objectives import Objective
from banach.models.policies import Rule, StagedPolicy
from banach.planning.arguments import final_values
from banach.planning.bellman.protocol import BellmanOperator
from banach.planning.bellman.select import operator_for
from banach.planning.bounds.accuracy import Accuracy
from banach.planning.budget import Budget
from banach.planning.checkpoint import NoCheckpoint
from banach.planning.footprint import require_room_to_sweep

Task = Literal["solve", "evaluate", "certify"]

NO_CHECKPOINT = NoCheckpoint()


@dataclass
class Request:
    task: Task
    model: MDP
    objective: Objective
    accuracy: Accuracy
    budget: Budget
    method: str = "auto"
    device: str = "cpu"
    communicator: Communicator | None = None
    policy: Rule | StagedPolicy | None = None
    """The one to evaluate."""
    values: Floats | None = None
    """To be maximised: those to start from, or to certify. A solver may take them over."""
    checkpoint: NoCheckpoint = NO_CHECKPOINT
    patience: float = math.inf
    """The sweeps after which to give up, since another solver is waiting."""

    def __post_init__(self) -> None:
        if self.device not in ("cpu", "cuda"):
            raise ModelError(f'The device must be "cpu" or "cuda", not {self.device!r}.')
        if self.communicator is not None and self.device != "cpu":
            raise ModelError("Ranks share a solve only on CPUs. Choose between MPI and the GPU.")

    @property
    def elsewhere(self) -> str:
        """Where it runs, in words, unless that is this process's CPU."""
        return "under MPI" if self.communicator else "on the GPU" if self.device == "cuda" else ""

    @property
    def rule(self) -> Rule | None:
        """The policy, where the objective has no stages."""
        assert not isinstance(self.policy, StagedPolicy)
        return self.policy

    def operator(self, rule: Rule | None) -> BellmanOperator:
        """For sweeps. Refuses, before any work, a model whose vectors would not fit."""
        model, communicator = self.model, self.communicator
        needed = require_room_to_sweep(model, self.objective, communicator)
        return operator_for(model, self.objective.discount, rule, self.device, communicator, needed)

    def name_steps(self, pairs: Indices) -> list[tuple[Any, Any]]:
        """Under a policy that was given, there is one pair for each state where it has a value."""
        model, given = self.model, self.policy
        if given is not None:
            valued = (
                ~model.ended if given.unspecified is None else ~(model.ended | given.unspecified)
            )
            states = model.states.take(np.flatnonzero(valued)[pairs]).tolist()
            return [(state, given.choice(state)) for state in states]
        positions = model.first_pair.searchsorted(pairs, side="right") - 1
        labels = model.states.take(positions), model.actions.take(model.pair_actions[pairs])
        return list(zip(labels[0].tolist(), labels[1].tolist(), strict=True))

    def problem(self) -> dict[str, str]:
        """What a checkpoint must share with the solve that goes on from it."""
        model, objective = self.model, self.objective
        parts = {"model": fingerprint(model.checksum, model.minimize), "objective": repr(objective)}
        if objective.horizon is not None:
            parts["set of final values"] = fingerprint(final_values(model, objective))
        return parts


def check_same_request(communicator: Communicator, parts: dict[str, str]) -> None:
    """Ranks with different problems would each solve a mixture of them."""
    first, *others = communicator.collect(parts)
    for rank, other in enumerate(others, 1):
        for part in first:
            if other.get(part) != first[part]:
                raise ModelError(
                    f"Ranks 0 and {rank} differ in their {part}. With comm=, all the ranks share "
                    "one solve. For a separate solve on each, leave it out."
                )
