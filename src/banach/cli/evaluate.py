"""`banach evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import banach
from banach.cli import options
from banach.cli.belief_delivery import BeliefDelivery
from banach.cli.delivery import Delivery, check_destination, check_ending
from banach.cli.objective import flagged_objective, objective_for
from banach.cli.plotting import Plot, check_plot, save_plot
from banach.cli.script import read_variable, users_code
from banach.cli.source import load_problem

if TYPE_CHECKING:
    from banach.models.mdp import MDP
    from banach.models.pomdp import POMDP


def evaluate(
    source: options.Source,
    policy: Annotated[
        Path,
        Argument(
            metavar="POLICY",
            help="A table of state, action and perhaps probability; a saved policy or solution; "
            "or a .py file that sets `policy`. For a POMDP, the table has observation for state.",
        ),
    ],
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    total: options.Total = False,
    must_end: options.MustEnd = False,
    average: options.Average = False,
    start: options.Start = None,
    minimize: options.Minimize = False,
    terminal: options.Terminal = None,
    settings: options.Settings = None,
    tolerance: options.Tolerance = None,
    time_limit: options.TimeLimit = None,
    method: options.Method = "auto",
    loss: Annotated[
        bool, Option(help="Also solve the model, to say how far the policy is from the best.")
    ] = True,
    as_json: options.Json = False,
    plot: Plot = None,
    output: options.Output = None,
    rows: options.Rows = options.ROWS,
) -> None:
    """Price a policy of your own, with proven bounds."""
    flagged = flagged_objective(discount, horizon, total, must_end, average)
    check_plot(plot)
    check_destination(output, source, policy)
    model = load_problem(source, start, minimize, terminal, settings)
    objective, belief = objective_for(model, flagged), isinstance(model, banach.POMDP)
    check_ending(output, belief)
    rule = load_policy(model, policy)

    def plan(progress: Any) -> Any:
        with users_code(policy):  # a rule written as a function runs only now
            return banach.evaluate(
                model, rule, objective, tolerance, time_limit, method, progress=progress
            )

    kind = BeliefDelivery if belief else Delivery
    solution = kind(False, tolerance, as_json, output, rows, loss=loss).deliver(plan)
    save_plot(plot, lambda draw: draw.overview(solution) if belief else draw.values(solution))


def load_policy(model: "MDP | POMDP", path: Path) -> Any:
    """A policy in any form that `banach.evaluate` takes."""
    if path.suffix == ".py":
        return read_variable(path, "policy")
    from banach.formats.belief_policy import read_belief_policy
    from banach.formats.policy import read_policy
    from banach.models.pomdp import POMDP

    return read_belief_policy(model, path) if isinstance(model, POMDP) else read_policy(model, path)
