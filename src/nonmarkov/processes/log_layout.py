"""The layout of a log's table. A column of a nested value is named by its path: `obs['a'][0]`.

`space_of` rebuilds the nesting from those names, so a table's agent speaks as its process did.
"""

import ast
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from nonmarkov.processes.column_spaces import Columns, Listed
from nonmarkov.processes.log import Log
from nonmarkov.processes.spaces import Array, Finite, Group, Interval, Space

Field = Finite | Interval
Path = tuple[int | str, ...]

_KEY = r"""\[(0|[1-9][0-9]{0,8}|'[^'\\\n\r\0]*'|"[^"\\\n\r\0]*")\]"""
_PATH = re.compile(rf"([^\[]+)((?:{_KEY}){{0,32}})")


def table_of(log: Log) -> pl.DataFrame:
    """A finite field's index of -1 is an empty cell."""
    lengths = np.diff(log.offsets)
    return pl.DataFrame(
        [
            pl.Series("episode", np.repeat(np.arange(log.n_episodes), lengths)),
            pl.Series("step", np.arange(log.n_steps) - np.repeat(log.offsets[:-1], lengths)),
            *columns_of("obs", log.observations, log.seen),
            *columns_of("action", log.actions, log.taken),
            pl.Series("reward", log.rewards),
            pl.Series("terminated", log.terminated),
            pl.Series("truncated", log.truncated),
        ]
    )


def columns_of(root: str, space: Space, numbers: Any) -> Iterator[pl.Series]:
    for name, field, column in zip(_names(root, space), space.fields, numbers.T, strict=True):
        if isinstance(field, Interval):
            yield pl.Series(name, column, dtype=pl.Float64, nan_to_null=True)
            continue
        cells = pl.Series(name, column.astype(np.int64, copy=False))
        if column.min() < 0:
            cells = cells.set(cells < 0, None)
        if labels := field.values if isinstance(field, Listed) else field.names:
            yield pl.Series(name, labels).gather(cells)
        else:
            yield cells + field.start if field.start else cells


def _names(root: str, space: Space) -> list[str]:
    if isinstance(space, Group):
        parts = zip(space.keys or range(len(space.parts)), space.parts, strict=True)
        return [name for key, part in parts for name in _names(f"{root}[{key!r}]", part)]
    if isinstance(space, Array):
        return [root + "".join(f"[{at}]" for at in place) for place in np.ndindex(space.shape)]
    return [root]


def path_of(name: str) -> Path:
    """`obs['a'][0]` is ("obs", "a", 0). Any other name is its own root."""
    if not (found := _PATH.fullmatch(name)):
        return (name,)
    return (found[1], *map(ast.literal_eval, re.findall(_KEY, found[2])))


def space_of(
    names: Sequence[str], fields: Sequence[Field], roots: Sequence[str]
) -> tuple[Space, list[int]]:
    """The columns' space, and the column of each of its fields.

    The space is the value itself where all the names start from one of the `roots`.
    """
    paths = [path_of(name) for name in names]
    order: list[int] = []
    space = _nested(list(zip(paths, range(len(paths)), strict=True)), fields, order)
    if isinstance(space, Group) and space.keys:
        if len(space.keys) == 1 and space.keys[0].casefold() in roots:
            return space.parts[0], order
        return Columns(space.parts, space.keys), order
    return Columns(tuple(fields), tuple(names)), list(range(len(names)))


def _nested(
    leaves: list[tuple[Path, int]], fields: Sequence[Field], order: list[int]
) -> Space | None:
    """None if the paths do not form one whole value."""
    if any(not path for path, _ in leaves):
        order.append(leaves[0][1])
        return fields[leaves[0][1]] if len(leaves) == 1 else None
    branches: dict[Any, list[tuple[Path, int]]] = {}
    for path, column in leaves:
        branches.setdefault(path[0], []).append((path[1:], column))
    is_named = all(isinstance(key, str) for key in branches)
    keys = list(branches) if is_named else list(range(len(branches)))
    if set(keys) != set(branches):
        return None
    parts = [part for key in keys if (part := _nested(branches[key], fields, order))]
    if len(parts) < len(keys):
        return None
    return Group(tuple(parts), tuple(map(str, keys))) if is_named else _sequence(parts)


def _sequence(parts: list[Space]) -> Space:
    """An array if the parts are numbers of one shape, else a tuple."""
    whole = Group(tuple(parts))
    shapes = {part.shape if isinstance(part, Array) else () for part in parts}
    has_labels = any(isinstance(field, Listed) and field.has_text for field in whole.fields)
    if len(shapes) > 1 or has_labels or any(isinstance(part, Group) for part in parts):
        return whole
    shape = (len(parts), *shapes.pop())
    assert math.prod(shape) == len(whole.fields)
    is_whole = whole.is_finite and all(isinstance(field.value(0), int) for field in whole.fields)
    return Array(whole.fields, shape, "int64" if is_whole else "float32")
