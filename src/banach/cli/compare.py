"""`banach compare`."""

from typing import Annotated

from typer import Exit, Option

import banach
from banach.cli import Status, learners, options
from banach.cli.interrupts import sparing_one_interrupt
from banach.cli.objective import LearnerObjectiveFlags
from banach.cli.outputs import check_table_output
from banach.cli.plotting import save_plot
from banach.cli.policies import load_policy
from banach.cli.script import users_code
from banach.cli.source import Source
from banach.views.text import printable


def compare(
    source: Source,
    flags: LearnerObjectiveFlags,
    learner: Annotated[
        list[str] | None, Option("--learner", metavar="NAME", help=f"Repeatable: {learners.HELP}")
    ] = None,
    policy: options.Followed = None,
    steps: Annotated[int, Option(metavar="N", min=0, help="The steps in each run.")] = 1_000_000,
    runs: options.Runs = 10,
    seed: options.Seed = 0,
    episode_steps: options.EpisodeSteps = None,
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: options.TableOutput = None,
) -> None:
    """Run several learners on one problem, and score them in one table."""
    from banach.formats.tables.writer import write_table
    from banach.learn.task import learnable
    from banach.views.json import print_json
    from banach.views.learning import comparison_report

    check_table_output(output, source.name, policy)
    found = source.load_experience()
    objective = learnable(flags.for_model(found))
    rule = load_policy(found, policy, source.settings)
    names = learner or (["td", "td,trace-decay=0.8", "monte-carlo"] if policy else [])
    chosen = {name: learners.chosen_learner(name, rule) for name in names} or None
    curves: dict[str, banach.learn.Run] = {}
    with sparing_one_interrupt():
        with users_code(source.name, policy):
            table = banach.learn.compare(
                found,
                objective,
                chosen,
                steps,
                runs=runs,
                seed=seed,
                episode_steps=episode_steps,
                on_run=curves.__setitem__ if plot else None,
            )
        if output:
            write_table(table, output)
        if as_json:
            fields = {name: table.attrs[name] for name in ("exact", "interrupted")}
            print_json({"runs": runs} | fields, learners=table)
        else:
            print(comparison_report(table))
            if output:
                print(f"Wrote {printable(output)}.")
    save_plot(plot, lambda draw: draw.learning(curves))
    if table.attrs["interrupted"]:
        raise Exit(Status.INTERRUPTED)
