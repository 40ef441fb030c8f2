"""Models as Gymnasium environments."""

from typing import TYPE_CHECKING, Any, overload

from banach.errors import ModelError
from banach.extras import require
from banach.models.mdp import MDP
from banach.models.numbers import as_count
from banach.models.pomdp.model import POMDP

if TYPE_CHECKING:
    from banach.sampling.gymnasium import Environment, VectorEnvironment


@overload
def to_gymnasium(
    model: MDP, num_envs: None = None, *, episode_steps: int | None = None, strict: bool = False
) -> "Environment": ...
@overload
def to_gymnasium(
    model: MDP, num_envs: int, *, episode_steps: int | None = None, strict: bool = False
) -> "VectorEnvironment": ...
@overload
def to_gymnasium(
    model: POMDP,
    num_envs: int | None = None,
    *,
    episode_steps: int | None = None,
    beliefs: bool = False,
) -> Any: ...
def to_gymnasium(
    model: MDP | POMDP,
    num_envs: int | None = None,
    *,
    episode_steps: int | None = None,
    strict: bool = False,
    beliefs: bool = False,
) -> Any:
    """An environment that samples the model.

    Observations and actions are positions in `model.states` and `model.actions`. Costs are negated,
    since agents maximise. `info["action_mask"]` marks the allowed actions.

    Args:
        model: The model to sample.
        num_envs: Give a number to get a vector environment, which steps that many at once.
        episode_steps: Truncate episodes after this many steps.
        strict: Whether an action that is not allowed raises. By default it stands for the state's
            first action, so that an agent can ignore the mask, and gains nothing by it.
        beliefs: For a POMDP: show the belief. By default the agent gets positions in
            `model.observations`, and at first one past the last.
    """
    require("gymnasium", "gym")
    from banach.sampling.gymnasium import Environment, VectorEnvironment

    if not isinstance(model, MDP | POMDP):
        raise ModelError(f"to_gymnasium takes an MDP or a POMDP, not a {type(model).__name__}.")
    if beliefs and isinstance(model, MDP):
        raise ModelError("beliefs=True is for a POMDP. An MDP shows its state.")
    num_envs = None if num_envs is None else as_count(num_envs, "num_envs", 1)
    limit = None if episode_steps is None else as_count(episode_steps, "episode_steps", 1)
    if isinstance(model, POMDP):
        from banach.sampling.pomdp_gymnasium import HiddenEnvironment, HiddenVectorEnvironment

        if num_envs is None:
            return HiddenEnvironment(model, limit, bool(beliefs))
        return HiddenVectorEnvironment(model, limit, bool(beliefs), num_envs)
    if num_envs is None:
        return Environment(model, limit, bool(strict))
    return VectorEnvironment(model, limit, bool(strict), num_envs)
