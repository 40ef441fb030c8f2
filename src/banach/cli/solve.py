"""`banach solve`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

import banach
from banach.cli import options, ranks
from banach.cli.belief_delivery import BeliefDelivery
from banach.cli.delivery import Delivery
from banach.cli.interrupts import finishing_if_interrupted
from banach.cli.objective import ObjectiveFlags
from banach.cli.outputs import check_apart, check_destination, check_solution_output
from banach.cli.plotting import save_plot
from banach.cli.source import Source
from banach.errors import ModelError


def solve(
    source: Source,
    flags: ObjectiveFlags,
    tolerance: options.Tolerance = None,
    time_limit: options.TimeLimit = None,
    method: options.Method = "auto",
    stages: Annotated[
        bool, Option("--stages", help="With --horizon: give the rule for every decision.")
    ] = False,
    checkpoint: Annotated[
        Path | None,
        Option(metavar="FILE", help="Keep the progress here, and go on from it if it exists."),
    ] = None,
    checkpoint_every: Annotated[
        float | None, Option(metavar="SECONDS", help="The time between checkpoints; by default 60.")
    ] = None,
    device: Annotated[
        str, Option(metavar="NAME", help="cpu, or cuda to sweep on an NVIDIA GPU.")
    ] = "cpu",
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: options.Output = None,
    rows: options.Rows = options.ROWS,
) -> None:
    """Find the best policy, with proven bounds on its value."""
    if stages and flags.horizon is None:
        raise ModelError("--stages goes with --horizon. Other objectives have a single rule.")
    check_apart(output, checkpoint, "--checkpoint")
    if ranks.speaks():
        check_destination(output, source.name)
    model = ranks.shared_model(source)
    objective = flags.for_model(model)
    pomdp = isinstance(model, banach.POMDP)
    if pomdp and stages:
        raise ModelError("--stages is for an MDP. For a POMDP, -o FILE has every stage's vectors.")
    check_solution_output(output, pomdp)
    delivery = (BeliefDelivery if pomdp else Delivery)(
        True, tolerance, as_json, output, rows, stages=stages
    )
    if flags.horizon is not None and delivery.lists_stages and ranks.speaks():
        from banach.models.policies.staged import check_stage_rows

        check_stage_rows(model, flags.horizon)  # before the work, and not after it
    if not pomdp and (needed := banach.memory_needed(model, objective)) > 1e9:
        print(f"This solve needs about {needed / 1e9:,.1f} GB of memory.", file=sys.stderr)
    plan = partial(
        banach.solve,
        *(model, objective, tolerance, time_limit, method),
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
        device=device,
        comm=ranks.communicator,
    )
    if ranks.speaks():
        delivery.check_room(model)
    with finishing_if_interrupted():
        if ranks.speaks():
            solution = delivery.deliver(plan)
            save_plot(plot, lambda draw: draw.overview(solution))
        else:
            plan()
