"""`banach evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import banach
from banach.cli import options
from banach.cli.delivery import Delivery, check_output
from banach.cli.objective import chosen_objective
from banach.cli.plotting import Plot, check_plot, save_plot
from banach.cli.script import read_variable, users_code
from banach.cli.source import load_model

if TYPE_CHECKING:
    from banach.models.mdp import MDP


def evaluate(
    source: options.Source,
    policy: Annotated[
        Path,
        Argument(
            metavar="POLICY",
            help="A table of state, action and perhaps probability; a saved policy or solution; "
            "or a .py file that sets `policy`.",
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
    objective = chosen_objective(discount, horizon, total, must_end, average)
    check_plot(plot)
    check_output(output, source, policy)
    model = load_model(source, start, minimize, terminal, settings)
    rule = load_policy(model, policy)

    def plan(progress: Any) -> Any:
        with users_code(policy):  # a rule written as a function runs only now
            return banach.evaluate(
                model, rule, objective, tolerance, time_limit, method, progress=progress
            )

    solution = Delivery(False, tolerance, as_json, output, rows, loss=loss).deliver(plan)
    belief = isinstance(model, banach.POMDP)
    save_plot(plot, lambda draw: draw.overview(solution) if belief else draw.values(solution))


def load_policy(model: "MDP", path: Path) -> Any:
    """A policy in any form that `banach.evaluate` takes."""
    if path.suffix == ".py":
        return read_variable(path, "policy")
    from banach.formats.policy import read_policy

    return read_policy(model, path)
