"""`banach evaluate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import banach
from banach.cli import options
from banach.cli.belief_delivery import BeliefDelivery
from banach.cli.delivery import Delivery
from banach.cli.interrupts import finishing_if_interrupted
from banach.cli.kinds import MODELS
from banach.cli.objective import ObjectiveFlags
from banach.cli.outputs import check_destination, check_solution_output
from banach.cli.plotting import save_plot
from banach.cli.policies import load_policy
from banach.cli.script import users_code
from banach.cli.source import Source


def evaluate(
    source: Source,
    policy: Annotated[
        Path,
        Argument(
            metavar="POLICY",
            help="A table of state, action and perhaps probability; a saved policy or solution; "
            "or a .py file that sets `policy`. For a POMDP, the table has observation for state.",
        ),
    ],
    flags: ObjectiveFlags,
    tolerance: options.Tolerance = None,
    time_limit: options.TimeLimit = None,
    method: options.Method = "auto",
    loss: Annotated[
        bool, Option(help="Also solve the model, to say how far the policy is from the best.")
    ] = True,
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: options.Output = None,
    rows: options.Rows = options.ROWS,
) -> None:
    """Price a policy of your own, with proven bounds."""
    check_destination(output, source.name, policy)
    model = source.load(*MODELS)
    objective = flags.for_model(model)
    pomdp = isinstance(model, banach.POMDP)
    check_solution_output(output, pomdp)
    rule = load_policy(model, policy, source.settings)

    def plan(progress: Any) -> Any:
        with users_code(policy):
            return banach.evaluate(
                model, rule, objective, tolerance, time_limit, method, progress=progress
            )

    kind = BeliefDelivery if pomdp else Delivery
    delivery = kind(False, tolerance, as_json, output, rows, loss=loss)
    delivery.check_room(model)
    with finishing_if_interrupted():
        solution = delivery.deliver(plan)
        save_plot(plot, lambda draw: draw.overview(solution) if pomdp else draw.values(solution))
