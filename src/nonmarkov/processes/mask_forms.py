"""Reads an action mask in any of the forms that environments give.

A mask is a flag for each action, or flags for each field: end to end, in a list, or nested like
the action. None allows all. Where the first two have the same length, it is read as the first.
A `MultiBinary` may also have Gymnasium's own mask: 0 or 1 fixes a switch, and 2 leaves it free.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from nonmarkov.arrays import Bools
from nonmarkov.errors import InputError
from nonmarkov.processes.spaces import Array, Finite, Group, Space

FieldMasks = list[Bools | None]


class MaskFinder:
    """From an environment's `info` to its mask, which may be there or in `action_masks()`.

    That method gives each field's flags end to end, even if they are one for each action too.
    """

    def __init__(self, env: Any, actions: Space) -> None:
        """Without an `env` it can only choose between masks, with `either`."""
        self._env, self.has_method = env, env is None or env.has_wrapper_attr("action_masks")
        self._sizes = actions.sizes if actions.is_finite else ()
        self._is_ambiguous = len(self._sizes) > 1 and actions.size == sum(self._sizes)

    def __call__(self, info: dict[str, Any]) -> Any:
        mask = info.get("action_mask")
        return self.either(mask, self._ask) if self.has_method else mask

    def _ask(self) -> Any:
        return self._env.get_wrapper_attr("action_masks")()

    def either(self, in_info: Any, method: Callable[[], Any]) -> Any:
        if in_info is not None and not self._is_ambiguous:
            return in_info
        mask = method()
        is_flat = not isinstance(mask, dict | None) and len(mask) == sum(self._sizes)
        if self._is_ambiguous and is_flat:
            return np.split(np.asarray(mask), np.cumsum(self._sizes[:-1]))
        return mask


def mask_of_copy(info: Mapping[str, Any], copy: int, key: str = "action_mask") -> Any:
    """A vector environment's `info` holds each key's values, and under `_key` who gave one."""
    if key not in info or (f"_{key}" in info and not info[f"_{key}"][copy]):
        return None
    if not isinstance(held := info[key], Mapping):
        return held[copy]
    flags = {f"_{part}" for part in held}
    return {part: mask_of_copy(held, copy, part) for part in held if part not in flags}


def flags_of(mask: Any, count: int) -> Bools | None:
    if mask is None:
        return None
    if _is_nested(mask) or (flags := np.ravel(mask)).shape != (count,):
        raise InputError(f"the action mask {mask!r} needs {count:,} flags")
    if flags.dtype != np.bool_ and not ((flags == 0) | (flags == 1)).all():
        raise InputError(f"the action mask {mask!r} must hold only true and false, or 1 and 0")
    return flags.astype(np.bool_)


def _is_nested(mask: Any) -> bool:
    if isinstance(mask, tuple | list):
        return any(item is None or np.iterable(item) for item in mask)
    return isinstance(mask, Mapping) or (isinstance(mask, np.ndarray) and mask.dtype == object)


def read_mask(actions: Space, mask: Any) -> tuple[Bools | None, FieldMasks]:
    """Flags for whole actions, or else for each field."""
    is_flat = mask is not None and not _is_nested(mask) and actions.is_finite
    is_by_row = is_flat and np.ndim(mask) == 2 and len(mask) == len(actions.fields) > 1
    is_by_row = is_by_row and all(size == np.shape(mask)[1] for size in actions.sizes)
    if is_flat and not is_by_row and len(actions.fields) > 1 and np.size(mask) == actions.size:
        return flags_of(mask, actions.size), [None] * len(actions.fields)
    return None, _by_field(actions, mask)


def _is_multibinary(space: Space) -> bool:
    is_bytes = isinstance(space, Array) and space.dtype == "int8"
    return is_bytes and set(space.fields) == {Finite(2)}


def _switch_flags(mask: Any) -> Bools:
    """[switch, value]. Booleans are refused, since true could mean either "on" or "free"."""
    settings = np.ravel(mask)
    if settings.dtype.kind not in "iu" or settings.min() < 0 or settings.max() > 2:
        raise InputError(
            f"the action mask {mask!r} has one entry a switch, "
            "so it must hold the whole numbers 0 (off), 1 (on) and 2 (free)"
        )
    return np.stack([settings != 1, settings != 0], axis=1)


def _by_field(space: Space, mask: Any) -> FieldMasks:
    if mask is None:
        return [None] * len(space.fields)
    if not _is_nested(mask):
        if not space.is_finite:
            raise InputError(f"the mask of a continuous action must be None, not {mask!r}")
        if _is_multibinary(space) and np.size(mask) == len(space.fields):
            return list(_switch_flags(mask))
        flags = flags_of(mask, sum(space.sizes))
        assert flags is not None
        return list(np.split(flags, np.cumsum(space.sizes[:-1])))
    if isinstance(mask, Mapping):
        if not isinstance(space, Group) or not set(mask) <= set(space.keys or ()):
            raise InputError(f"the action mask has the keys {list(mask)}, and the action has not")
        mask = [mask.get(key) for key in space.keys or ()]
    parts: Sequence[Space] = space.fields
    if isinstance(space, Group) and len(mask) == len(space.parts):
        parts = space.parts
    elif isinstance(space, Array) and len(space.shape) > 1 and len(mask) == space.shape[0]:
        width, shape = len(space.fields) // len(mask), space.shape[1:]
        rows = (space.fields[at * width : (at + 1) * width] for at in range(len(mask)))
        parts = [Array(row, shape, space.dtype) for row in rows]
    if len(mask) != len(parts):
        wanted = f"{space.count:,} flags" if isinstance(space, Finite) else f"{len(parts)} parts"
        raise InputError(f"the action mask {mask!r} needs {wanted}")
    return [flags for pair in zip(parts, mask, strict=True) for flags in _by_field(*pair)]
