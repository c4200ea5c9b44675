"""Turns a parsed spec into a feature program for one process. Nothing is ever evaluated."""

import ast
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from nonmarkov.errors import InputError, shortened, suggestion, whole_number
from nonmarkov.processes.column_spaces import Listed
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
    "bins": "bins(x, n), bins(x, n, low, high) or bins(x, [edge, ...])",
    "total": "total(x)",
    "tally": "tally(x, query)",
    "recall": "recall(x, key, query)",
    "stack": "stack(x, depth, pop=condition), with push=condition if need be",
    "queue": "queue(x, depth, pop=condition), with push=condition if need be",
    "automaton": "automaton(x, table) or automaton(x, y, table), with a table [[node, ...], ...]",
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
        seen = interface.observations
        self._keys = seen.keys or () if isinstance(seen, Group) else ()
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
                if one.field != other.field and not isinstance(right, ast.Constant | ast.UnaryOp):
                    one, other = self._amount(one), self._amount(other)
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
                return [self._emit(op.REMAINDER, self._operand(left), self._number(modulus))]
            case ast.BinOp(left, ast.Add() | ast.Sub() as kind, right):
                operation = op.ADD if type(kind) is ast.Add else op.SUBTRACT
                return [self._emit(operation, self._operand(left), self._operand(right))]
        return [self._number(_constant(node))]

    def _call(self, name: str, arguments: list[ast.expr], named: dict[Any, Any]) -> list[Feature]:
        where = named.pop("where", None) if name == "last" else None
        match name, arguments, len(named):
            case "stack" | "queue", [value, depth], _ if named.keys() - {"push"} == {"pop"}:
                return self._piles(op.STACK if name == "stack" else op.QUEUE, value, depth, named)
            case "tally", [key, query], 0:
                return [self._filed(op.TALLY, key, query, None)]
            case "recall", [value, key, query], 0:
                return [self._filed(op.RECALL, key, query, item) for item in self.features(value)]
            case "total", [value], 0:
                added = self._single(value)
                field = added.field if isinstance(added.field, Interval) else None
                return [Feature(self._emit(op.TOTAL, self._amount(added), None, [0.0]).at, field)]
            case "automaton", [*inputs, ast.List(rows)], 0 if rows and len(inputs) in (1, 2):
                return [self._automaton(inputs, rows)]
            case "bins", [value, ast.List(edges)], 0:
                return [self._cut(feature, edges) for feature in self.features(value)]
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
                return [self._emit(operation, self._operand(left), self._operand(right))]
        raise InputError(f"write it as {USAGE[name]}")

    def _single(self, node: ast.expr) -> Feature:
        found = self.features(node)
        if len(found) != 1:
            raise InputError(f"{ast.unparse(node)} has {len(found)} fields; choose one with [i]")
        return found[0]

    def _operand(self, node: ast.expr) -> Feature:
        return self._amount(self._single(node))

    def _amount(self, feature: Feature) -> Feature:
        """A listed number travels as its position in the list. This looks up the number."""
        if not isinstance(field := feature.field, Listed) or not field.numbers:
            return feature
        numbers = [float(number) for number in field.numbers]
        no_key = self._number(-1)
        made = self._emit(op.RECALL, no_key, feature, numbers, (len(numbers), no_key.at))
        return Feature(made.at, Interval(numbers[0], numbers[-1]))

    def _comparand(self, node: ast.expr, field: Finite | Interval | None, exact: bool) -> Feature:
        """The right side of a comparison, which may be the name of one of the field's values."""
        if isinstance(field, Finite):
            match node:
                case ast.Constant(str(name)):
                    return self._number(field.start + field.index(name))
                case ast.Name(name) if field.names and name not in SOURCES:
                    if name in field.names or name not in self._keys:
                        return self._number(field.start + field.index(name))
                case ast.Constant() | ast.UnaryOp(ast.USub()) if isinstance(field, Listed):
                    number = _constant(node)
                    return self._number(field.index(number) if exact else field.rank(number))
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
                if name not in self._keys:
                    hint = suggestion(name, SOURCES + self._keys)
                    raise InputError(f"{shortened(name)!r} is unknown. {hint}")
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
        cells = chain(repeat(op.NONE, steps), [0.0] * (steps > op.LONGEST_SHIFTED))
        return replace(feature, at=self._emit(op.LAG, feature, None, cells, (steps,)).at)

    def _count(self, counter: Any, modulus: float = np.inf, ceiling: float = np.inf) -> Feature:
        """A remainder or a ceiling is applied as it counts, which keeps the memory finite."""
        is_clock = isinstance(counter, ast.Name)
        condition = self._number(1) if is_clock else self._single(counter.args[0])
        before_start = -1.0 if is_clock else 0.0
        return self._emit(op.COUNT, condition, None, [before_start], (modulus, ceiling))

    def _bins(self, feature: Feature, count: int, bounds: list[float]) -> Feature:
        feature = self._amount(feature)
        field = feature.field
        if not bounds and isinstance(field, Finite):
            bounds = [field.start, field.start + field.count]
        elif not bounds and isinstance(field, Interval):
            bounds = [field.low, field.high]
        # Some environments spell infinity as the largest float32.
        if not bounds or not 0 < bounds[1] - bounds[0] < 1e30:
            raise InputError("bins needs a finite range; write bins(x, n, low, high)")
        return self._emit(op.BINS, feature, settings=(count, bounds[0], bounds[1] - bounds[0]))

    def _cut(self, feature: Feature, edges: list[ast.expr]) -> Feature:
        """How many edges are at or below the value."""
        limits = [_constant(edge) for edge in edges]
        if not limits or limits != sorted(set(limits)):
            raise InputError("bins needs one edge or more, in rising order")
        feature = self._amount(feature)
        place = self._bins(feature, 1, [0, 1])  # 0, or no value if the feature has none
        for limit in limits:
            place = self._emit(op.ADD, place, self._emit(op.AT_MOST, self._number(limit), feature))
        return Feature(place.at, Finite(len(limits) + 1))

    def _piles(
        self, operation: int, value: ast.expr, depth: ast.expr, named: dict[Any, Any]
    ) -> list[Feature]:
        size = whole_number("the depth", _constant(depth), most=MOST_CELLS)
        pop = self._single(named["pop"])
        push = self._single(named["push"]) if "push" in named else self._emit(op.NOT, pop)
        piles = []
        for item in self.features(value):
            cells = chain(repeat(op.NONE, size), [0.0, 0.0])
            made = self._emit(operation, item, push, cells, (size, pop.at))
            piles.append(replace(item, at=made.at))
        return piles

    def _listed(self, node: ast.expr) -> tuple[Feature, Finite]:
        """A feature counted from 0, and the values that it takes."""
        feature = self._single(node)
        if not isinstance(field := feature.field, Finite) or field.count > MOST_CELLS:
            raise InputError(
                f"{ast.unparse(node)} must be a field with a list of at most {MOST_CELLS:,} values"
            )
        return self._less(feature, field.start), field

    def _less(self, feature: Feature, amount: int) -> Feature:
        return self._emit(op.SUBTRACT, feature, self._number(amount)) if amount else feature

    def _filed(
        self, operation: int, key: ast.expr, query: ast.expr, item: Feature | None
    ) -> Feature:
        place, field = self._listed(key)
        asked = self._less(self._comparand(query, field, exact=True), field.start)
        cells = repeat(op.NONE if item else 0.0, field.count)
        made = self._emit(operation, place, asked, cells, (field.count, item.at if item else 0))
        return Feature(made.at, item.field if item else None)

    def _automaton(self, inputs: list[ast.expr], rows: list[ast.expr]) -> Feature:
        read, fields = zip(*map(self._listed, inputs), strict=True)
        letters = math.prod(field.count for field in fields)
        cells = [0.0]
        for row in rows:
            if not isinstance(row, ast.List) or len(row.elts) != letters:
                raise InputError(f"each row of the table must list {letters:,} next nodes")
            cells += [whole_number("a node", _constant(to), 0, len(rows) - 1) for to in row.elts]
        settings = (letters, 0, fields[1].count if len(read) == 2 else 0)
        made = self._emit(op.AUTOMATON, read[0], read[-1], cells, settings)
        return Feature(made.at, Finite(len(rows)))

    def _number(self, value: float) -> Feature:
        return self._emit(op.CONSTANT, settings=(value,))

    def _emit(
        self,
        operation: int,
        left: Feature | None = None,
        right: Feature | None = None,
        cells: Iterable[float] = (),
        settings: tuple[float, ...] = (),
    ) -> Feature:
        inputs = (left.at if left else 0, right.at if right else 0)
        # A list of cells is part of the instruction. A lazy run of them follows from its settings.
        key = (operation, inputs, settings, tuple(cells) if isinstance(cells, list) else None)
        if key not in self._made:
            self._made[key] = len(self.program)
            self.program.append((operation, *inputs, len(self.blank)))
            self.settings.append((*settings, 0.0, 0.0, 0.0)[:3])
            self.blank += cells
        self._mentions += 1
        if self._mentions > MOST_FEATURES or len(self.blank) > MOST_CELLS + 2:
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
        if not (isinstance(key, str) and space.keys):
            at = position(len(space.parts))
        elif key in space.keys:
            at = space.keys.index(key)
        else:
            raise InputError(f"{shortened(key)!r} is unknown. {suggestion(key, space.keys)}")
        return sum(len(part.fields) for part in space.parts[:at]), space.parts[at]
    if isinstance(space, Array) and space.shape:
        width = math.prod(space.shape[1:])
        first = position(space.shape[0]) * width
        return first, Array(space.elements[first : first + width], space.shape[1:], space.dtype)
    raise InputError(f"[{key!r}] picks a field from something that has only one")
