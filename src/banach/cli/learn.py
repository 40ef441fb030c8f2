"""`banach learn`."""

from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option

import banach
from banach.cli import Status, learners, options
from banach.cli.delivery import check_output
from banach.cli.interrupts import sparing_one_interrupt
from banach.cli.objective import chosen_objective
from banach.cli.plotting import Plot, check_plot, save_plot
from banach.cli.source import load_environment, load_experience
from banach.errors import ModelError
from banach.views.text import printable

_FIXED_ONCE_BEGUN = (
    *("discount", "horizon", "total", "must_end", "average"),
    *("learner", "policy", "runs", "seed", "episode_steps", "score"),
)


def learn(
    context: Context,
    source: options.Source,
    discount: options.Discount = None,
    horizon: options.Horizon = None,
    total: options.Total = False,
    must_end: options.MustEnd = False,
    average: Annotated[bool, Option("--average", hidden=True)] = False,
    start: options.Start = None,
    minimize: options.Minimize = False,
    terminal: options.Terminal = None,
    settings: options.Settings = None,
    learner: Annotated[
        str | None, Option("--learner", metavar="NAME", help=f"By default {learners.HELP}")
    ] = None,
    policy: options.Followed = None,
    steps: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            help="The steps in each run. By default the learner's, or as many again.",
        ),
    ] = None,
    runs: options.Runs = 1,
    seed: options.Seed = 0,
    episode_steps: options.EpisodeSteps = None,
    score: Annotated[bool, Option(help="Solve the model, to score against it.")] = True,
    env: Annotated[
        str | None, Option(metavar="ID", help="The environment of a saved run that had one.")
    ] = None,
    as_json: options.Json = False,
    plot: Plot = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the history, or as .banach the run."),
    ] = None,
    policy_output: Annotated[
        Path | None, Option(metavar="FILE", help="Save the greedy policy.")
    ] = None,
    rows: options.Rows = 10,
) -> None:
    """Learn from experience, scored against the exact answer. MODEL may be a run to resume."""
    from banach.views import learning

    check_plot(plot)
    found = load_experience(source, start, minimize, terminal, None if env else settings)
    resuming, kept = isinstance(found, banach.learn.Run), [policy] if policy else []
    check_output(output, *kept, *([] if resuming else [source]))
    check_output(policy_output, *kept, source)
    if output and policy_output and output.resolve() == policy_output.resolve():
        raise ModelError("-o and --policy-output name the same file. Give each its own.")
    if resuming:
        for name in _FIXED_ONCE_BEGUN:
            if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE":
                flag = name.replace("_", "-")
                raise ModelError(f"{source} is a run, which keeps its settings. Drop --{flag}.")
        if env:
            found.attach(load_environment(env, settings))
    elif env:
        raise ModelError("--env is for resuming a saved run. Give an id as MODEL to begin one.")
    else:
        objective = chosen_objective(discount, horizon, total, must_end, average)
        rule = learners.followed_policy(found, policy)
        begin = learners.chosen_learner(learner or ("td" if policy else "q_learning"), rule)
        shared = {"runs": runs, "seed": seed, "episode_steps": episode_steps, "score": score}

    with sparing_one_interrupt():
        if policy_output and not isinstance(found, banach.MDP):
            blank = found if resuming else begin(found, objective=objective, steps=0, **shared)
            if isinstance(blank.policy, banach.learn.Agent):
                raise ModelError("This policy is not a table. Keep it with -o FILE.banach.")
        try:
            if resuming:
                run = found.advance(found.steps if steps is None else steps)
            else:
                length = {} if steps is None else {"steps": steps}
                run = begin(found, objective=objective, **length, **shared)
        except banach.learn.Diverged as failure:
            if output:
                banach.save(failure.run, output, labels_as_text=True)
                print(f"Wrote {printable(output)}.")
            raise
        written = {path: x for path, x in ((output, run), (policy_output, run.policy)) if path}
        for path, thing in written.items():
            banach.save(thing, path, labels_as_text=True)
        if as_json:
            learning.print_run_json(run)
        else:
            print(learning.run_report(run, rows))
            for path in written:
                print(f"Wrote {printable(path)}.")
    save_plot(plot, lambda draw: draw.learning(run))
    if run.interrupted:
        raise Exit(Status.INTERRUPTED)
