"""`banach simulate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import banach
from banach.cli import options
from banach.cli.outputs import check_table_output
from banach.cli.plotting import save_plot
from banach.cli.policies import load_policy
from banach.cli.script import users_code
from banach.cli.source import Source
from banach.views.text import counted, printable


def simulate(
    source: Source,
    policy: options.Followed = None,
    steps: Annotated[int | None, Option(metavar="N", min=1, help="Stop after N steps.")] = None,
    episodes: Annotated[
        int | None, Option(metavar="N", min=1, help="Stop after N episodes.")
    ] = None,
    episode_steps: options.EpisodeSteps = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write a log for `banach fit`.")
    ] = None,
    rows: options.Rows = options.ROWS,
) -> None:
    """Follow a policy, by default a random one, and log each step."""
    from banach.formats.tables.writer import write_table
    from banach.views.json import print_json
    from banach.views.learning import log_report

    check_table_output(output, source.name, policy)
    found = source.load_experience()
    rule = load_policy(found, policy, source.settings)
    with users_code(source.name, policy):
        log = banach.simulate(
            found, rule, steps, episodes=episodes, episode_steps=episode_steps, seed=seed
        )
    if output:
        write_table(log, output)
    if as_json:
        print_json({}, steps=log)
    elif output:
        print(f"Wrote {counted(len(log), 'step')} to {printable(output)}.")
    else:
        print(log_report(log, rows))
    save_plot(plot, lambda draw: draw.trajectories(log))
