"""`banach problems`."""

import inspect
from typing import Annotated

from typer import Argument

import banach
from banach.errors import ModelError
from banach.views import text


def problems(
    name: Annotated[str | None, Argument(metavar="[NAME]", help="The one to describe.")] = None,
) -> None:
    """List the ready-made problems, or describe one."""
    from banach.models.labels import Labels

    names = Labels(dir(banach.problems), "problem")
    if name is None:
        rows = [(each, getattr(banach.problems, each).__doc__.split("\n")[0]) for each in names]
        print(text.table(("name", "problem"), rows, ()))
        print("\nFor its parameters: banach problems NAME")
        print("To solve one:       banach solve NAME --discount 0.95 [--set PARAMETER=VALUE]")
        return
    if (name := name.replace("-", "_")) not in names:
        raise ModelError(names.unknown(name))
    build = getattr(banach.problems, name)
    print(inspect.cleandoc(build.__doc__).replace("Args:", "Parameters:") + "\n\nDefaults:")
    for parameter in inspect.signature(build).parameters.values():
        default = str(parameter.default).replace(", ", ",").removeprefix("(").removesuffix(")")
        print(f"    --set {parameter.name}={default}")
