"""What an environment's wrappers, and a vector environment's members, say about it."""

from collections.abc import Iterator
from typing import Any

_LIMIT = "_max_episode_steps"
_LIBRARIES = "gymnasium.", "banach.", "builtins", "typing"


def layers(env: Any) -> Iterator[Any]:
    """The wrappers from the outermost in, and then the environment itself."""
    yield env
    while env is not env.unwrapped:
        yield (env := env.env)


def is_stock(layer: Any) -> bool:
    """Whether all its code, but for a subclass's `__init__`, is Gymnasium's or Banach's."""
    subclasses = [x for x in type(layer).__mro__ if not x.__module__.startswith(_LIBRARIES)]
    parts = [x for own in (layer, *subclasses) for k, x in vars(own).items() if k != "__init__"]
    return not any(callable(part) or hasattr(part, "__get__") for part in parts)


def is_vector(source: Any) -> bool:
    return hasattr(source, "single_observation_space") and hasattr(source, "num_envs")


def time_limit(env: Any) -> int | None:
    """The fewest steps after which a limit cuts an episode. None if one may go on for ever."""
    if env is None:
        return None
    limits = [vars(layer).get(_LIMIT) for layer in layers(env)]
    if is_vector(env) and all(lanes := _lane_limits(env.unwrapped)):
        limits += lanes
    return min(filter(None, limits), default=None)


def _lane_limits(core: Any) -> list[int | None]:
    if hasattr(core, "envs"):
        return [time_limit(env) for env in core.envs]
    if not hasattr(core, "env_fns"):  # written as a vector from the start
        stated = core.spec and core.spec.kwargs.get("max_episode_steps")
        return [getattr(core, "max_episode_steps", stated)]
    if not all(core.call("has_wrapper_attr", _LIMIT)):  # a missing attribute ends a worker
        return [None]
    limits = list(core.get_attr(_LIMIT))
    # Another process tells only its outermost limit. For nested ones, build one here.
    for make, description in dict(zip(core.env_fns, core.call("__str__"), strict=True)).items():
        if description.count("TimeLimit") + description.count("MDPEnv") > 1:
            with make() as env:
                limits.append(time_limit(env))
    return limits
