"""`banach analyze`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import banach
from banach.cli import options
from banach.cli.feedback import progress_bar
from banach.cli.kinds import Kind
from banach.cli.objective import ObjectiveFlags
from banach.cli.outputs import check_table_output
from banach.cli.plotting import save_plot
from banach.cli.policies import checked_policy
from banach.cli.source import Source, parse_start, table_settings
from banach.errors import ModelError
from banach.lazy import pd
from banach.views.text import counted, printable

if TYPE_CHECKING:
    from banach.analysis.chains.summary import Summary


def analyze(
    source: Source,
    policy: Annotated[
        Path | None,
        Option(metavar="FILE", help="Follow this policy, a table or a .py file, not the best."),
    ] = None,
    discount: options.Discount = None,
    total: options.Total = False,
    must_end: options.MustEnd = False,
    average: options.Average = False,
    steps: Annotated[
        int | None, Option(metavar="K", min=0, help="Add the distribution after K steps.")
    ] = None,
    target: Annotated[
        list[str] | None,
        Option(metavar="STATE", help="Add the chance of reaching it, and the time. Repeatable."),
    ] = None,
    empowerment: Annotated[
        int | None, Option(metavar="N", min=1, help="Add the empowerment over N steps.")
    ] = None,
    mixing: Annotated[
        bool | None,
        Option(help="Find the spectral gap and mixing time. Default: up to 1,000 states."),
    ] = None,
    as_json: options.Json = False,
    plot: options.Plot = None,
    output: options.TableOutput = None,
    rows: options.Rows = options.ROWS,
) -> None:
    """Show where a Markov chain, or a model under a policy, spends its time.

    A table without an action column is a chain. For a decision process, give --policy or an
    objective. --discount also adds the discounted occupancy.
    """
    from banach import chains, information

    check_table_output(output, source.name, policy)
    found = _load(source)
    columns: dict[str, Any] = {}
    if isinstance(found, banach.MarkovChain):
        objectives = {"total": total, "must-end": must_end, "average": average}
        _refuse_for_chain(source.name, policy=policy, empowerment=empowerment, **objectives)
        chain, origin, payoff = found, None, "reward"
    else:
        if policy is not None and (total or must_end or average):
            raise ModelError("With --policy there is nothing to optimise. Leave out the objective.")
        flags = ObjectiveFlags(None if policy else discount, None, total, must_end, average)
        if empowerment is not None:  # first, as it may be refused
            columns["empowerment"] = information.empowerment(found, empowerment)
        rule, origin = _policy(found, policy, flags, source.settings)
        chain, payoff = chains.under(found, rule), "cost" if found.minimize else "reward"
        columns = _policy_columns(found, rule) | columns
        if rule.unspecified is not None:  # the chain has fewer states than the model
            found, kept = chain, ~rule.unspecified
            columns = {name: x[kept] for name, x in columns.items()}
    if discount is not None:
        columns["occupancy"] = chains.occupancy(chain, discount)
    if steps is not None:
        columns["after_steps"] = chains.distribution(chain, steps)
    if target:
        columns["hitting_probability"] = chains.hitting_probabilities(chain, target)
        columns["hitting_time"] = chains.hitting_times(chain, target)
    summary = chains.summarize(chain, mixing=mixing)
    frame = summary.to_frame().assign(**{name: values[:] for name, values in columns.items()})
    _deliver(summary, frame, origin, payoff, as_json, output, rows)
    drawn, label = summary.long_run, "long-run share of time"
    if empowerment is not None:
        drawn = columns["empowerment"]
        label = f"empowerment over {counted(empowerment, 'step')}, in bits"
    save_plot(plot, lambda draw: draw.by_state(found, drawn, label=label, shares=not empowerment))


def _load(source: Source) -> "banach.MDP | banach.MarkovChain":
    from banach.formats.tables.chain import from_table, is_chain_table

    # Unlike `banach.load`, this takes a table with rewards and no actions for a chain.
    reading = table_settings(source.settings)
    if not is_chain_table(Path(source.name), ("action",), **reading):
        found: banach.MDP | banach.MarkovChain = source.load(Kind.MDP, Kind.CHAIN)
        return found
    _refuse_for_chain(source.name, minimize=source.minimize)
    chain = from_table(source.name, terminal=source.terminal, **reading)
    start = parse_start(chain.states, source.start) if source.start else None
    return banach.MarkovChain(chain, start=start)


def _refuse_for_chain(source: str, **flags: object) -> None:
    if given := [name for name, value in flags.items() if value]:
        raise ModelError(f"--{given[0]} is for a decision process, and {source} is a chain.")


def _policy(
    model: "banach.MDP", path: Path | None, flags: ObjectiveFlags, settings: list[str] | None
) -> tuple[Any, str]:
    """The policy to follow, and what to call it."""
    from banach.views.solution import objective_in_words

    if path is not None:
        return checked_policy(model, path, settings), f"the policy in {printable(path.name)}"
    if flags.named() is None and model.discount is None:
        raise ModelError(
            "A decision process needs a policy to follow. Give --policy FILE, or say what the "
            "best one should optimise: --discount 0.95, --total or --average."
        )
    objective = flags.for_model(model)
    with progress_bar() as progress:
        best = banach.solve(model, objective, progress=progress).policy
    return best, f"the best policy for {objective_in_words(objective, model.minimize)}"


def _policy_columns(model: "banach.MDP", rule: Any) -> dict[str, Any]:
    import numpy as np

    if isinstance(rule, banach.Policy):
        return {"action": np.asarray(rule, object)}
    return {
        "policy_entropy": banach.information.policy_entropy(model, rule),
        "action_information": banach.information.action_information(model, rule),
    }


def _deliver(
    summary: "Summary",
    frame: "pd.DataFrame",
    origin: str | None,
    payoff: str,
    as_json: bool,
    output: Path | None,
    rows: int,
) -> None:
    from banach.formats.tables.writer import write_table
    from banach.views import chain as view
    from banach.views.json import print_json

    rate = banach.information.entropy_rate(summary.chain)
    if "action" in frame:
        frame.insert(1, "action", frame.pop("action"))
    if output:  # before printing, which a closed pipe would cut short
        write_table(frame, output)
    if as_json:
        print_json(view.json_fields(summary, rate), states=frame)
        return
    print(view.in_words(summary, rate, origin, payoff))
    if rows:
        shown = frame if len(frame) <= rows else frame.nlargest(rows, "long_run")
        print(f"\n{view.state_table(summary, shown)}")
        if len(frame) > rows:
            rest = counted(len(frame) - rows, "more state")
            print(f"... and {rest}, visited no more often. Use --rows, --json or -o FILE.")
    if output:
        print(f"\nWrote {counted(len(frame), 'row')} to {printable(output)}.")
