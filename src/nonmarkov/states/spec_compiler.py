"""Turns a parsed spec into a feature program for one process. Nothing is ever evaluated."""

import ast
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nonmarkov.errors import InputError, suggestion, whole_number
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Array, Finite, Group, Interval, Space
from nonmarkov.states import features as op

MOST_FEATURES = 10_000
MOST_CELLS = 1_000_000

SOURCES = ("obs", "action", "reward", "clock")
USAGE = {
    "lag": "lag(x, k)",
    "window": "window(k) or window(k, x, ...)",
    "first": "first(x)",
    "last": "last(x, where=condition)",
    "count": "count(condition)",
    "bins": "bins(x, n) or bins(x, n, low, high)",
    "min": "min(x, y)",
    "max": "max(x, y)",
}
_COMPARISONS = {
    ast.Eq: (op.EQUAL, False),
    ast.NotEq: (op.UNEQUAL, False),
    ast.Lt: (op.LESS, False),
    ast.LtE: (op.AT_MOST, False),
    ast.Gt: (op.LESS, True),
    ast.GtE: (op.AT_MOST, True),
}


@dataclass(frozen=True)
class Feature:
    """An instruction's result, and the field whose values it takes, if any."""

    at: int
    field: Finite | Interval | None = None


class SpecCompiler:
    def __init__(self, interface: Interface) -> None:
        self._interface = interface
        self._made: dict[tuple[Any, ...], int] = {}
        self._mentions = 0
        self.program: list[tuple[int, int, int, int]] = []
        self.settings: list[tuple[float, ...]] = []
        self.blank: list[float] = []

    def features(self, node: ast.expr) -> list[Feature]:
        """One feature for each field of the expression."""
        match node:
            case ast.Tuple(parts):
                return [feature for part in parts for feature in self.features(part)]
            case ast.Name("reward"):
                if not self._interface.shows_rewards:
                    raise InputError("this process never shows its rewards to the agent")
                return [self._emit(op.REWARD)]
            case ast.Name("clock"):
                return [self._count(node)]
            case ast.Name() | ast.Subscript():
                return self._read(*self._part(node))
            case ast.Call(ast.Name(name), arguments, keywords):
                return self._call(name, arguments, {key.arg: key.value for key in keywords})
            case ast.Compare(left, [comparison], [right]) if type(comparison) in _COMPARISONS:
                operation, swapped = _COMPARISONS[type(comparison)]
                one = self._single(left)
                other = self._comparand(right, one.field, exact=operation <= op.UNEQUAL)
                return [self._emit(operation, *((other, one) if swapped else (one, other)))]
            case ast.BoolOp(kind, parts):
                result, *rest = map(self._single, parts)
                for part in rest:
                    result = self._emit(op.AND if type(kind) is ast.And else op.OR, result, part)
                return [result]
            case ast.UnaryOp(ast.Not(), part):
                return [self._emit(op.NOT, self._single(part))]
            case ast.BinOp(left, ast.Mod(), right):
                modulus = whole_number("the divisor", _constant(right))
                if _is_counter(left):
                    return [self._count(left, modulus=modulus)]
                return [self._emit(op.REMAINDER, self._single(left), self._number(modulus))]
            case ast.BinOp(left, ast.Add() | ast.Sub() as kind, right):
                operation = op.ADD if type(kind) is ast.Add else op.SUBTRACT
                return [self._emit(operation, self._single(left), self._single(right))]
        return [self._number(_constant(node))]

    def _call(self, name: str, arguments: list[ast.expr], named: dict[Any, Any]) -> list[Feature]:
        where = named.pop("where", None) if name == "last" else None
        match name, arguments, len(named):
            case "lag", [value, delay], 0:
                steps = whole_number("the lag", _constant(delay), least=0, most=MOST_CELLS)
                return [self._lag(feature, steps) for feature in self.features(value)]
            case "window", [length, *values], 0:
                steps = whole_number("the window", _constant(length), most=MOST_FEATURES)
                layer, layers = self.features(ast.Tuple(values or [ast.Name("obs")])), []
                for step in range(steps):
                    layer = [self._lag(feature, min(step, 1)) for feature in layer]
                    layers += layer
                return layers
            case "first" | "last", [value], 0:
                operation = op.FIRST if name == "first" else op.LAST
                condition = self._number(1) if where is None else self._single(where)
                return [
                    replace(feature, at=self._emit(operation, feature, condition, [op.NONE]).at)
                    for feature in self.features(value)
                ]
            case "count", [_], 0:
                return [self._count(ast.Call(ast.Name(name), arguments, []))]
            case "bins", [value, number, *limits], 0 if len(limits) in (0, 2):
                count = whole_number("the number of bins", _constant(number), most=2**31)
                bounds = [_constant(limit) for limit in limits]
                return [self._bins(feature, count, bounds) for feature in self.features(value)]
            case "min", [value, ast.Constant(int(ceiling))], 0 if _is_counter(value):
                return [self._count(value, ceiling=ceiling)]
            case "min" | "max", [left, right], 0:
                operation = op.MIN if name == "min" else op.MAX
                return [self._emit(operation, self._single(left), self._single(right))]
        raise InputError(f"write it as {USAGE[name]}")

    def _single(self, node: ast.expr) -> Feature:
        found = self.features(node)
        if len(found) != 1:
            raise InputError(f"{ast.unparse(node)} has {len(found)} fields; choose one with [i]")
        return found[0]

    def _comparand(self, node: ast.expr, field: Finite | Interval | None, exact: bool) -> Feature:
        """The right side of a comparison, which may be the name of one of the field's values."""
        if isinstance(field, Finite):
            match node:
                case ast.Constant(str(name)):
                    return self._number(field.start + field.index(name))
                case ast.Name(name) if field.names and name not in SOURCES:
                    return self._number(field.start + field.index(name))
                case ast.Constant() | ast.UnaryOp(ast.USub()) if exact:
                    field.index(_constant(node))
        return self._single(node)

    def _part(self, node: ast.expr) -> tuple[str, int, Space]:
        """The source that a name with subscripts reads, its first field there, and its space."""
        observations = self._interface.observations
        match node:
            case ast.Name("obs"):
                return "obs", 0, observations
            case ast.Name("action"):
                return "action", 0, self._interface.actions
            case ast.Name(name):
                keys = observations.keys or () if isinstance(observations, Group) else ()
                if name not in keys:
                    raise InputError(f"{name!r} is unknown. {suggestion(name, SOURCES + keys)}")
                return ("obs", *_subscript(observations, name))
            case ast.Subscript(whole, key):
                source, first, space = self._part(whole)
                for part in key.elts if isinstance(key, ast.Tuple) else [key]:
                    offset, space = _subscript(space, _constant(part, text=True))
                    first += offset
                return source, first, space
        raise InputError(f"{ast.unparse(node)} takes no subscript")

    def _read(self, source: str, first: int, space: Space) -> list[Feature]:
        found = []
        for position, field in enumerate(space.fields, first):
            start = field.start if isinstance(field, Finite) else 0
            if source == "action":
                actions = self._interface.actions
                if not actions.is_finite or actions.size > 2**53:
                    raise InputError("there are too many actions for a state to hold one")
                stride = math.prod(actions.sizes[position + 1 :])
                made = self._emit(op.ACTION, settings=(start, stride, field.size))
            elif isinstance(self._interface.observations, Finite):
                made = self._emit(op.SYMBOL, settings=(start,))
            else:
                made = self._emit(op.FIELD, settings=(start, position))
            found.append(Feature(made.at, field))
        return found

    def _lag(self, feature: Feature, steps: int) -> Feature:
        if steps == 0:
            return feature
        cells = [op.NONE] * steps + [0.0] * (steps > op.LONGEST_SHIFTED)
        return replace(feature, at=self._emit(op.LAG, feature, None, cells, (steps,)).at)

    def _count(self, counter: Any, modulus: float = np.inf, ceiling: float = np.inf) -> Feature:
        """A remainder or a ceiling is applied as it counts, which keeps the memory finite."""
        is_clock = isinstance(counter, ast.Name)
        condition = self._number(1) if is_clock else self._single(counter.args[0])
        before_start = -1.0 if is_clock else 0.0
        return self._emit(op.COUNT, condition, None, [before_start], (modulus, ceiling))

    def _bins(self, feature: Feature, count: int, bounds: list[float]) -> Feature:
        field = feature.field
        if not bounds and isinstance(field, Finite):
            bounds = [field.start, field.start + field.count]
        elif not bounds and isinstance(field, Interval):
            bounds = [field.low, field.high]
        # Some environments spell infinity as the largest float32.
        if not bounds or not 0 < bounds[1] - bounds[0] < 1e30:
            raise InputError("bins needs a finite range; write bins(x, n, low, high)")
        return self._emit(op.BINS, feature, settings=(count, bounds[0], bounds[1] - bounds[0]))

    def _number(self, value: float) -> Feature:
        return self._emit(op.CONSTANT, settings=(value,))

    def _emit(
        self,
        operation: int,
        left: Feature | None = None,
        right: Feature | None = None,
        cells: list[float] | None = None,
        settings: tuple[float, ...] = (),
    ) -> Feature:
        inputs = (left.at if left else 0, right.at if right else 0)
        key = (operation, inputs, settings, tuple((cells or [])[:1]))
        if key not in self._made:
            self._made[key] = len(self.program)
            self.program.append((operation, *inputs, len(self.blank)))
            self.settings.append((*settings, 0.0, 0.0, 0.0)[:3])
            self.blank += cells or []
        self._mentions += 1
        if self._mentions > MOST_FEATURES or len(self.blank) > MOST_CELLS + 1:
            raise InputError(
                f"a spec may have {MOST_FEATURES:,} features and {MOST_CELLS:,} cells of memory"
            )
        return Feature(self._made[key])


def _is_counter(node: ast.expr) -> bool:
    match node:
        case ast.Name("clock") | ast.Call(ast.Name("count"), [_], []):
            return True
    return False


def _constant(node: ast.expr, text: bool = False) -> Any:
    match node:
        case ast.Constant(str(value)) if text:
            return value
        case ast.Constant(int(value) | float(value)) if abs(value) <= 2**53:
            return value + 0  # True counts as 1
        case ast.UnaryOp(ast.USub(), part):
            return -_constant(part)
    raise InputError(f"{ast.unparse(node)} is not allowed here; a feature or a number is expected")


def _subscript(space: Space, key: Any) -> tuple[int, Space]:
    """The first field of `space[key]`, and its space."""
    position: Callable[[int], int] = lambda count: Finite(count).index(  # noqa: E731
        key + count if isinstance(key, int) and -count <= key < 0 else key
    )
    if isinstance(space, Group):
        by_name = isinstance(key, str) and space.keys
        at = Finite.of("keys", by_name).index(key) if by_name else position(len(space.parts))
        return sum(len(part.fields) for part in space.parts[:at]), space.parts[at]
    if isinstance(space, Array) and space.shape:
        width = math.prod(space.shape[1:])
        first = position(space.shape[0]) * width
        return first, Array(space.elements[first : first + width], space.shape[1:], space.dtype)
    raise InputError(f"[{key!r}] picks a field from something that has only one")
