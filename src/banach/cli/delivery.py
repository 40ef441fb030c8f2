"""Run a planner and deliver its solution."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import banach
from banach.cli.feedback import progress_bar
from banach.cli.outputs import is_archive
from banach.errors import NotConverged
from banach.lazy import pd
from banach.views.text import counted, labelled_lines, printable


def _write(solution: "banach.Solution", table: "pd.DataFrame", path: Path) -> str:
    """Write the file, and say what went into it."""
    from banach.formats.tables.writer import write_table

    if is_archive(path):
        banach.save(solution, path, labels_as_text=True)
        return "the solution"
    write_table(table, path)
    return counted(len(table), "row")


@dataclass(frozen=True)
class Delivery:
    """What the user asked to see."""

    optimal: bool
    """False where the values are those of a given policy."""
    tolerance: float | None
    as_json: bool
    output: Path | None
    rows: int
    loss: bool = True
    stages: bool = False

    @property
    def lists_stages(self) -> bool:
        """Whether it takes a row for every stage and state."""
        return self.stages and (self.as_json or bool(self.output and not is_archive(self.output)))

    def check_room(self, model: "banach.MDP") -> None:
        """Refuse, before the work, an output that memory could not hold after it."""
        from banach.planning.footprint import require_table

        if is_archive(self.output):
            model.store()  # a saved solution holds its model
        if self.as_json or self.output:
            require_table(len(model.states))

    def deliver(self, plan: Callable[..., "banach.Solution"]) -> "banach.Solution":
        """Show `plan(progress=...)`. A failure shows the best bounds, and writes no file."""
        try:
            with progress_bar() as progress:
                solution = plan(progress=progress)
        except NotConverged as failure:
            if failure.solution is not None:
                self._show(failure.solution, output=None)
            raise
        self._show(solution, self.output)
        return solution

    def _show(self, solution: "banach.Solution", output: Path | None) -> None:
        from banach.views.json import print_json
        from banach.views.solution import json_fields

        tables = {
            "states": solution.to_frame() if self.as_json or output else solution.head(self.rows)
        }
        if self.lists_stages:
            tables["stages"] = solution.policy.to_frame()
        # Before printing, which a closed pipe would cut short.
        written = output and _write(solution, tables.get("stages", tables["states"]), output)
        loss = solution.loss if self.loss else None
        if self.as_json:
            print_json(json_fields(solution, loss), **tables)
            return
        self._print(solution, tables["states"], loss)
        if output:
            print(f"\nWrote {written} to {printable(output)}.")

    def _print(
        self, solution: "banach.Solution", frame: "pd.DataFrame", loss: float | None
    ) -> None:
        from banach.views.solution import digits_of, facts, state_table
        from banach.views.stages import stages_table

        digits = digits_of(solution.values, self.tolerance)
        print(labelled_lines(facts(solution, loss, digits), solution.converged))
        if not self.rows:
            return
        print(f"\n{state_table(solution, frame.head(self.rows), digits)}")
        if len(solution.values) > self.rows:
            rest = counted(len(solution.values) - self.rows, "more state")
            print(f"... and {rest}. Use --rows, --json or -o FILE.")
        if not isinstance(policy := solution.policy, banach.StagedPolicy):
            return
        if self.stages:
            print(f"\n{stages_table(policy, self.rows)}")
        elif self.optimal and policy.horizon > 1:
            print("\nThese actions are for the first decision. --stages gives the later ones.")
