"""`banach fit`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import banach
from banach.cli import options
from banach.cli.objective import ObjectiveFlags
from banach.cli.outputs import check_apart, check_output
from banach.cli.plotting import save_plot
from banach.cli.source import parse_start, table_settings
from banach.errors import ModelError
from banach.views.text import printable


def fit(
    log: Annotated[
        Path,
        Argument(
            metavar="LOG",
            help="A table of state, action, reward, next_state and perhaps terminated.",
        ),
    ],
    flags: ObjectiveFlags,
    start: options.Start = None,
    minimize: options.Minimize = False,
    terminal: options.Terminal = None,
    settings: options.Settings = None,
    confidence: Annotated[
        float, Option(metavar="C", help="The level of the confidence interval.")
    ] = 0.95,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Save the model to this file.")
    ] = None,
    policy_output: Annotated[
        Path | None, Option(metavar="FILE", help="Save the policy that the interval is for.")
    ] = None,
    rows: options.Rows = options.ROWS,
) -> None:
    """Estimate a model from logged steps. With an objective, also find and score a policy."""
    from banach.models.build.modify import restate
    from banach.views import logs

    objective = flags.named()
    if policy_output and not objective:
        raise ModelError("--policy-output needs an objective, such as --discount 0.95.")
    check_output(output, log, kind="mdp")
    check_output(policy_output, log)
    check_apart(output, policy_output, "--policy-output")
    model: Any = banach.from_logs(
        log, minimize=minimize, terminal=terminal, **table_settings(settings)
    )
    if start:
        model = restate(model, start=parse_start(model.states, start))
    solution = estimate = None
    if objective:
        solution = banach.solve(model, objective)
        estimate = banach.learn.confidence_interval(
            model, objective, confidence=confidence, seed=seed
        )
        if policy_output:
            banach.save(estimate.policy, policy_output)
    if output:
        banach.save(model, output)
    if as_json:
        logs.print_fit_json(model, solution, estimate)
    else:
        print(logs.fit_report(model, solution, estimate, rows))
        for target in filter(None, (output, policy_output)):
            print(f"Wrote {printable(target)}.")
    save_plot(plot, lambda draw: draw.overview(solution or model))
