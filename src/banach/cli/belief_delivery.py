"""Deliver a POMDP's solution."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import banach
from banach.cli.delivery import Delivery
from banach.views.text import labelled_lines, printable


@dataclass(frozen=True)
class BeliefDelivery(Delivery):
    def check_room(self, model: Any) -> None:
        """The search keeps within its own limit."""

    def _show(self, solution: Any, output: Path | None) -> None:
        import numpy as np

        from banach.views.beliefs import facts, graph_table, json_fields
        from banach.views.json import print_json
        from banach.views.solution import digits_of

        if output:  # before printing, which a closed pipe would cut short
            banach.save(solution, output, labels_as_text=True)
        loss = solution.loss if self.loss else None
        if self.as_json:
            print_json(json_fields(solution, loss), history=solution.history)
            return
        digits = digits_of(np.array(solution.start), self.tolerance)
        print(labelled_lines(facts(solution, loss, digits), solution.converged))
        if self.optimal and (graph := graph_table(solution, self.rows)):
            print(f"\n{graph}")
        if output:
            print(f"\nWrote {printable(output)}.")
