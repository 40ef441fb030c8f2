"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from banach.cli.plotting import check_plot

# The model, which `source.Source` groups.
Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A table, a saved model, a .py file that sets `model`, "
        "a name from `banach problems`, or a Gymnasium id.",
    ),
]
Start = Annotated[
    list[str] | None,
    Option(
        "--start",
        metavar="STATE[=P]",
        help="Where to start. Repeat it for several states, with or without probabilities.",
    ),
]
Minimize = Annotated[bool, Option("--minimize", help="The model's numbers are costs.")]
Terminal = Annotated[
    list[str] | None,
    Option("--terminal", metavar="STATE", help="A state that ends the episode. Repeatable."),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="A parameter of a named problem or Gymnasium environment; or a table's sheet, "
        "encoding or headers, as in state=Condition. Repeatable.",
    ),
]

# The objective, which `objective.ObjectiveFlags` groups.
Discount = Annotated[
    float | None,
    Option("--discount", metavar="D", help="Weight the reward after t steps by D ** t."),
]
Horizon = Annotated[
    int | None,
    Option("--horizon", metavar="N", help="Sum over N decisions. Allows --discount."),
]
Total = Annotated[bool, Option("--total", help="Sum all rewards, undiscounted.")]
MustEnd = Annotated[
    bool, Option("--must-end", help="With --total: allow only policies that surely end.")
]
Average = Annotated[bool, Option("--average", help="The long-run reward per step.")]

# The effort.
Tolerance = Annotated[
    float | None,
    Option(
        "--tolerance",
        metavar="E",
        help="Largest error allowed in any value. The default is six significant digits.",
    ),
]
TimeLimit = Annotated[
    float | None,
    Option("--time-limit", metavar="SECONDS", help="Stop then, with the bounds reached so far."),
]
Method = Annotated[
    str,
    Option("--method", metavar="NAME", help="sweeps, or a textbook one such as value_iteration."),
]

# Experience.
Runs = Annotated[int, Option("--runs", metavar="N", min=1, help="How many independent runs.")]
Seed = Annotated[int, Option("--seed", metavar="N", min=0, help="Decides all chance.")]
EpisodeSteps = Annotated[
    int | None, Option("--episode-steps", metavar="N", min=1, help="Begin again after N steps.")
]
Followed = Annotated[
    Path | None,
    Option("--policy", metavar="FILE", help="The policy to follow, as for `banach evaluate`."),
]

# The output.
Json = Annotated[bool, Option("--json", help="Print everything as JSON.")]
Output = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="FILE", help="Write the whole table, or as .banach the solution."
    ),
]
TableOutput = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write the whole table.")
]
Plot = Annotated[
    Path | None,
    Option(metavar="FILE", callback=check_plot, help="Draw the result, as .png, .svg or .pdf."),
]
Rows = Annotated[int, Option("--rows", metavar="N", min=0, help="The most table rows to print.")]
ROWS = 30
