"""Which actions an environment allows, in each way that Gymnasium and sb3-contrib say so.

Whatever its form, a mask becomes a flag for each of the action space's `members`.
"""

import math
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np

from banach.errors import ModelError
from banach.formats.gymnasium.spaces import members, ranges, spaces_of, subspaces
from banach.formats.gymnasium.wrappers import is_stock, is_vector, layers
from banach.kernels.arrays import Mask
from banach.models.labels import Label

KEY, METHOD = "action_mask", "action_masks"
_EITHER = 2  # in Gymnasium's mask for MultiBinary, where 0 and 1 fix the bit


class MaskReader:
    """Reads `action_masks()`, `info["action_mask"]` and an observation's "action_mask".

    An action must be allowed by each of them that is there. None stands for no mask.
    """

    def __init__(self, env: Any) -> None:
        seen, self._space = spaces_of(env)
        self._sizes, self._method = [len(x) for x in ranges(self._space)], _method_of(env)
        self._observed = KEY in subspaces(seen)
        self.beyond_info = self._observed or self._method is not None
        self.seen: dict[Label, tuple[tuple[object, ...], Mask]] = {}
        """Each state's masks as they were spelt, and what they allow."""

    def follow(self, env: Any) -> None:
        """Go on in a copy of the environment."""
        self._method = _method_of(env)

    def given(self, observation: Any, info: Any, live: bool = True) -> tuple[Any, Any, Any]:
        """The three masks as they come. The method is asked only if the episode is `live`."""
        asked = self._method() if self._method and live else None
        return asked, info.get(KEY) if info else None, observation[KEY] if self._observed else None

    def of_lanes(self, given: Iterable[tuple[Any, Any, Any]]) -> Mask | None:
        """Lanes x actions, from what each lane has `given`."""
        return self._combined(zip(*given, strict=True))

    def of_vector(self, observations: Any, info: Any) -> Mask | None:
        """Lanes x actions, from a vector environment's batch and its info, a dict or a list."""
        if isinstance(info, Mapping):
            asked, stated, observed = self.given(observations, info)
            if stated is not None and not np.all(present := info.get(f"_{KEY}", True)):
                stated = [x if has else None for x, has in zip(stated, present, strict=True)]
        else:
            asked, _, observed = self.given(observations, {})
            stated = [lane.get(KEY) for lane in info]
        return self._combined(x for x in (asked, stated, observed) if x is not None)

    def of_new_state(
        self, state: Label, observation: Any, info: Any, truncated: bool = False
    ) -> Mask | None:
        """For tables: a state's mask when it is first given. It must never change afterwards."""
        spelt, known = self.seen.get(state, ((), None))
        # Comparing bytes is far quicker than decoding, and quickest for the commonest form.
        stated = info.get(KEY) if info and not self.beyond_info else None
        if type(stated) is np.ndarray and (stated.tobytes(),) == spelt:
            return None
        given = [mask for mask in self.given(observation, info) if mask is not None]
        if (spelling := tuple(map(_spelling, given))) == spelt:
            return None
        masks = [_of_space(self._space, mask) for mask in given]
        if not masks or (not (allowed := reduce(np.logical_and, masks)).any() and truncated):
            return None
        if known is None:
            self.seen[state] = spelling, allowed
            return allowed
        if not np.array_equal(known, allowed):
            raise ModelError(
                f"The action_mask changed between visits to {observation!r}. A table needs the "
                "observation to say which actions are allowed."
            )
        return None

    def among(self, actions: Iterable[Label], allowed: Mask, state: Label) -> list[bool]:
        """Whether each of a state's actions is allowed. One at least must be."""
        flags = [x in self._positions and bool(allowed[self._positions[x]]) for x in actions]
        if not any(flags):
            raise ModelError(f"The action_mask at {state!r} must mark one or more of its actions.")
        return flags

    @cached_property
    def _positions(self) -> dict[Label, int]:
        return {action: k for k, action in enumerate(members(self._space, "action"))}

    def _combined(self, batches: Iterable[Any]) -> Mask | None:
        allowed, binary = None, _is_binary(self._space)
        for batch in batches if self._sizes else ():  # continuous actions have no mask
            if isinstance(batch, np.ndarray) and not batch.dtype.hasobject:
                found = joint_masks(batch, self._sizes, binary)
            elif lanes := [lane for lane, mask in enumerate(batch) if mask is not None]:
                found = np.ones((len(batch), math.prod(self._sizes)), bool)
                found[lanes] = joint_masks([batch[lane] for lane in lanes], self._sizes, binary)
            else:
                continue
            allowed = found if allowed is None else allowed & found
        return allowed


def taxi_masks(env: Any) -> Mask | None:
    """States x actions, for Gymnasium's own Taxi, which tells any state's mask without a visit."""
    core = env.unwrapped
    if not (is_stock(core) and callable(getattr(core, KEY, None))) or _method_of(env):
        return None
    masks = np.array([core.action_mask(state) for state in range(len(core.P))], bool)
    return masks if masks.size == sum(map(len, core.P.values())) else None


def _method_of(env: Any) -> Callable[[], Any] | None:
    for layer in layers(env):
        if hasattr(layer, METHOD):
            method = getattr(layer, METHOD)
            return method if callable(method) else partial(getattr, layer, METHOD)
    if is_vector(env) and hasattr(layer, "env_fns") and any(layer.call("has_wrapper_attr", METHOD)):
        return partial(layer.call, METHOD)
    return None


def _spelling(mask: Any) -> object:
    """Equal only for equal masks."""
    try:
        array = np.asarray(mask)
    except ValueError:  # entries of different sizes
        return list(map(_spelling, mask))
    return object() if array.dtype.hasobject else array.tobytes()


def _is_binary(space: Any) -> bool:
    return type(space).__name__ == "MultiBinary"


def _of_space(space: Any, mask: Any) -> Mask:
    """A `Tuple` or `Dict` takes a mask for each part, or None where a part has none."""
    if mask is None:
        return np.ones(len(members(space, "action")), bool)
    parts = subspaces(space)
    if parts and isinstance(mask, Mapping):
        mask = [mask.get(name) for name in parts]
    if parts and isinstance(mask, tuple | list) and len(mask) == len(parts):
        return reduce(np.logical_and.outer, map(_of_space, parts.values(), mask)).ravel()
    allowed: Mask = joint_masks([mask], _sizes(space), _is_binary(space))[0]
    return allowed


def _sizes(space: Any) -> list[int]:
    nested = [size for part in subspaces(space).values() for size in _sizes(part)]
    return nested or [len(values) for values in ranges(space)]


def joint_masks(masks: Any, sizes: Sequence[int], binary: bool) -> Mask:
    """A row of flags for each mask, where an action has an entry of each of the `sizes`.

    A mask flags the values of each entry in turn, nested or concatenated; or else the joint
    actions. For `MultiBinary` it may also be Gymnasium's 0, 1 or 2 for each bit.
    """
    try:
        rows = _as_rows(masks)
    except (TypeError, ValueError):
        rows = np.zeros((len(masks), 0))
    if binary and rows.shape[1] == len(sizes) and rows.dtype.kind in "iu":
        either = rows == _EITHER
        rows = np.dstack([either | (rows == 0), either | (rows == 1)]).reshape(len(rows), -1)
    widths = sum(sizes), math.prod(sizes)
    flags = rows.dtype == bool or (rows.dtype.kind in "iuf" and ((rows >= 0) & (rows <= 1)).all())
    if rows.shape[1] not in widths or not flags:
        joint = f", or {widths[1]:,} for the joint actions" if widths[0] != widths[1] else ""
        raise ModelError(
            f"An action_mask must have {widths[0]:,} entries, each 0 or 1{joint}; "
            f"not {reprlib.repr(masks[0])}."
        )
    flagged: Mask = rows.astype(bool)
    if len(sizes) == 1 or rows.shape[1] != widths[0]:
        return flagged
    allowed: Mask = np.asarray(flagged.any(axis=1, keepdims=True))
    for entry in np.split(flagged, np.cumsum(sizes[:-1]), axis=1):
        entry[:, 0] |= ~entry.any(axis=1)  # as Gymnasium samples an entry with nothing allowed
        allowed = (allowed[:, :, None] & entry[:, None]).reshape(len(rows), -1)
    return allowed


def _as_rows(masks: Any) -> Any:
    try:
        return np.asarray(masks).reshape(len(masks), -1)
    except ValueError:  # entries of different sizes
        return np.array([np.hstack([_as_rows([part])[0] for part in mask]) for mask in masks])
