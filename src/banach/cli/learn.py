"""`banach learn`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Exit, Option

import banach
from banach.cli import Status, learners, options
from banach.cli.interrupts import sparing_one_interrupt
from banach.cli.kinds import Kind, kind_of
from banach.cli.objective import LearnerObjectiveFlags
from banach.cli.outputs import check_apart, check_output
from banach.cli.plotting import save_plot
from banach.cli.policies import load_policy
from banach.cli.script import users_code
from banach.cli.source import Source, load_environment
from banach.errors import ModelError
from banach.views.text import printable

_FIXED_ONCE_BEGUN = (
    *("discount", "horizon", "total", "must_end", "average"),
    *("learner", "policy", "runs", "seed", "episode_steps", "score"),
)


def learn(
    context: Context,
    source: Source,
    flags: LearnerObjectiveFlags,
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
        str | None, Option(metavar="ID", help="The environment or POMDP of a saved run.")
    ] = None,
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write the history, or as .banach the run."),
    ] = None,
    policy_output: Annotated[
        Path | None, Option(metavar="FILE", help="Save the learned policy.")
    ] = None,
    rows: options.Rows = 10,
) -> None:
    """Learn from experience, scored against the exact answer. MODEL may be a run to resume."""
    from banach.models.pomdp.controller import as_controller
    from banach.views import learning

    check_output(policy_output, source.name, policy)
    check_apart(output, policy_output, "--policy-output")
    named = replace(source, settings=None) if env else source
    found = named.load_experience(Kind.RUN)
    begin: Callable[..., Any]
    if kind_of(found) is Kind.RUN:
        check_output(output)  # a run may be saved over itself
        _check_resumed(context, source.name)
        if env:
            found.attach(load_environment(env, source.settings))
        begin = partial(_resume, found)
    else:
        check_output(output, source.name, policy)
        if env:
            raise ModelError("--env is for resuming a saved run. Give an id as MODEL to begin one.")
        objective, rule = flags.for_model(found), load_policy(found, policy, source.settings)
        begin = partial(
            learners.chosen_learner(learner or ("td" if policy else "q_learning"), rule),
            found,
            objective=objective,
            runs=runs,
            seed=seed,
            episode_steps=episode_steps,
            score=score,
        )

    with sparing_one_interrupt():
        try:
            with users_code(source.name, policy):
                if policy_output and not isinstance(found, banach.MDP):
                    _check_tabular(begin(steps=0).policy, found)
                run = begin() if steps is None else begin(steps=steps)
        except banach.learn.Diverged as failure:
            if output:
                banach.save(failure.run, output, labels_as_text=True)
                print(f"Wrote {printable(output)}.")
            raise
        learned = run.policy
        if policy_output and isinstance(found, banach.POMDP):
            learned = as_controller(found, learned)
        written = {path: x for path, x in ((output, run), (policy_output, learned)) if path}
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


def _check_resumed(context: Context, source: str) -> None:
    for name in _FIXED_ONCE_BEGUN:
        if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE":
            flag = name.replace("_", "-")
            raise ModelError(f"{source} is a run, which keeps its settings. Drop --{flag}.")


def _resume(run: Any, steps: int | None = None) -> Any:
    return run.advance(run.steps if steps is None else steps)


def _check_tabular(policy: object, experience: object) -> None:
    staged = isinstance(experience, banach.POMDP) and isinstance(policy, banach.StagedPolicy)
    if staged or isinstance(policy, banach.learn.Agent):
        raise ModelError("This policy is not a table. Keep it with -o FILE.banach.")
