"""A local page on which to watch the library's planners and learners at work."""

from typing import TYPE_CHECKING

from banach.extras import require

if TYPE_CHECKING:
    from banach.models.mdp import MDP

__all__ = ["serve"]


def serve(
    model: "MDP | None" = None,
    *,
    discount: float = 0.95,
    port: int | None = None,
    open_browser: bool = True,
    name: str = "Your model",
) -> None:
    """Serve the lab on this computer alone, until Ctrl-C. It prints an address with a token.

    Args:
        model: A small model to show as a graph. Default: a gridworld to draw on.
        discount: Where the slider begins.
        port: 0 takes any that is free. Default: 8642 if it is free, and otherwise any.
        open_browser: Whether to open the page.
        name: What the page calls the model.
    """
    for module in ("starlette", "uvicorn"):
        require(module, "lab")
    from banach.lab.server import run
    from banach.lab.studio import Studio

    run(Studio(model, discount, name), port, open_browser)
