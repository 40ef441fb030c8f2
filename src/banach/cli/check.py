"""`banach check`."""

from itertools import islice
from typing import Annotated, Any

from typer import Exit, Option

from banach.cli import Status, options
from banach.cli.kinds import MODELS, Kind
from banach.cli.source import Source, parse_start
from banach.errors import ModelError
from banach.views.text import counted, printable


def check(
    source: Source,
    as_json: options.Json = False,
    rows: Annotated[
        int, Option(metavar="N", min=0, help="The most faults, and the most states, to list.")
    ] = 1000,
) -> None:
    """List every fault in a model or chain, and the states that cannot be reached."""
    from banach.models.build.assemble import InvalidDraft
    from banach.models.build.boundary import start_distribution
    from banach.models.build.faults import InvalidModel
    from banach.models.reach import Reach, draft_reach, model_reach

    faults: Any = ()
    reach: Reach | None = None
    try:
        model = source.load(*MODELS, Kind.CHAIN)
        reach, summary = model_reach(getattr(model, "mdp", model)), f"No faults in {model!r}."
    except ModelError as error:
        invalid = error if isinstance(error, InvalidModel) else error.__cause__
        if not isinstance(invalid, InvalidModel):
            raise
        if isinstance(invalid, InvalidDraft):
            draft = invalid.draft
            named = parse_start(draft.states, source.start) if source.start else None
            if named:  # loading stopped before it came to the start
                start_distribution(draft.states, named, invalid.ended, invalid.faults)
            reach = draft_reach(invalid, named)
        faults, summary = invalid.faults, f"{counted(len(invalid.faults), 'fault')}."
    listed, states = list(islice(faults, rows)), reach.unreached if reach else []
    if as_json:
        from banach.views.json import print_json

        key = "unreachable" if reach and reach.from_start else "never_entered"
        found = {"valid": not faults, "count": len(faults), "faults": listed, key: states}
        print_json(found | {"unused_columns": []})
    else:
        for fault in listed:
            print(printable(fault))
        if len(faults) > rows:
            print(f"... and {len(faults) - rows:,} more. Raise --rows to see them.")
        if reach and states:
            origin = "the start" if reach.from_start else "any other state"
            names = ", ".join(map(printable, states[:rows]))
            more = ", ..." if len(states) > rows else ""
            print(f"{counted(len(states), 'state')} unreachable from {origin}: {names}{more}")
        print(summary)
    if faults:
        raise Exit(Status.BAD_INPUT)
