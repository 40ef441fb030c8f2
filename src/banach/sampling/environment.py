"""Models as Gymnasium environments."""

from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, overload

from banach.errors import ModelError
from banach.extras import require
from banach.models.mdp import MDP
from banach.models.numbers import as_count, as_flag
from banach.models.pomdp.model import POMDP

if TYPE_CHECKING:
    from banach.sampling.gymnasium import MDPEnv, MDPVectorEnv


class _Options(TypedDict, total=False):
    episode_steps: int | None
    strict: bool
    beliefs: bool
    render_mode: None


@overload
def to_gymnasium(model: MDP, num_envs: None = None, **options: Unpack[_Options]) -> "MDPEnv": ...
@overload
def to_gymnasium(model: MDP, num_envs: int, **options: Unpack[_Options]) -> "MDPVectorEnv": ...
@overload
def to_gymnasium(model: POMDP, num_envs: int | None = None, **options: Unpack[_Options]) -> Any: ...
def to_gymnasium(
    model: MDP | POMDP,
    num_envs: int | None = None,
    *,
    episode_steps: int | None = None,
    strict: bool = False,
    beliefs: bool = False,
    render_mode: None = None,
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
        render_mode: Only None. It is taken because `gymnasium.make` passes it on.
    """
    gymnasium = require("gymnasium", "gym")
    from banach.sampling.gymnasium import MDPEnv, MDPVectorEnv, POMDPEnv, POMDPVectorEnv

    if not isinstance(model, MDP | POMDP):
        raise ModelError(f"to_gymnasium takes an MDP or a POMDP, not a {type(model).__name__}.")
    if beliefs and isinstance(model, MDP):
        raise ModelError("beliefs=True is for a POMDP. An MDP shows its state.")
    if render_mode is not None:
        raise ModelError(f"A model has no picture: render_mode must be None, not {render_mode!r}.")
    num_envs = None if num_envs is None else as_count(num_envs, "num_envs", 1)
    limit = None if episode_steps is None else as_count(episode_steps, "episode_steps", 1)
    options = limit, as_flag(strict, "strict"), as_flag(beliefs, "beliefs")
    pomdp = isinstance(model, POMDP)
    if num_envs is not None:
        return (POMDPVectorEnv if pomdp else MDPVectorEnv)(model, num_envs, *options)
    env = (POMDPEnv if pomdp else MDPEnv)(model, *options)
    again = _EntryPoint(to_gymnasium, model, episode_steps=limit, strict=strict, beliefs=beliefs)
    name = "banach/POMDP-v0" if pomdp else "banach/Model-v0"
    env.spec = gymnasium.envs.registration.EnvSpec(name, again)
    return env


class _EntryPoint(partial[Any]):
    def __deepcopy__(self, memo: object) -> Self:
        return self  # every wrapper copies the spec, and the model is large and immutable
