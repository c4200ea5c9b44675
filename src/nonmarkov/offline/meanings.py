"""States and actions in words, for people who have not read the spec language."""

import ast
from typing import Any, cast

import numpy as np

from nonmarkov.experience.candidates import field_names
from nonmarkov.processes.spaces import Finite, Space
from nonmarkov.states import Spec
from nonmarkov.states.features import NONE
from nonmarkov.states.maps import BoundMap, OpenMap

_LONGEST_SUBJECT = 60


def value_label(space: Space, index: int, source: str) -> Any:
    """The user's own value if the space has one field, and otherwise text."""
    digits = np.unravel_index(index, space.sizes)
    fields = cast("tuple[Finite, ...]", space.fields)
    labels = [
        field.name(int(digit)) if type(field) is Finite and field.names else field.value(int(digit))
        for field, digit in zip(fields, digits, strict=True)
    ]
    if len(labels) == 1:
        return labels[0]
    subjects = (_bare(_parsed(name)) for name in field_names(space, source))
    return ", ".join(f"{name} = {label}" for name, label in zip(subjects, labels, strict=True))


def meanings(state_map: BoundMap, states: list[int]) -> list[str]:
    seen = state_map.interface.observations
    if not isinstance(state_map.source, Spec):
        return [state_map.name(state) for state in states]
    if not isinstance(state_map, OpenMap):
        if seen.size == 1:
            return ["always"] * len(states)
        name = f"{_subject(_parsed(field_names(seen, 'obs')[0]))} = " * (len(seen.fields) == 1)
        return [f"{name}{value_label(seen, state, 'obs')}" for state in states]
    columns, first = [], 0
    for part in state_map.source.parts:
        for text in field_names(seen, "obs") if part == "obs" else [part]:
            # The constant keeps a lone `obs` from being read as the last observation's own map.
            alone = cast("OpenMap", Spec(f"{text}, 0").bind(state_map.interface))
            width = alone.keys.shape[1] - 1
            values = state_map.keys[states, first : first + width]
            first += width
            if not isinstance(_parsed(text), ast.Constant):
                distinct, places = np.unique(values, axis=0, return_inverse=True)
                alone = alone.knowing(np.pad(distinct, ((0, 0), (0, 1))))
                words = [_clause(_parsed(text), alone, at) for at in range(len(distinct))]
                columns.append([words[place] for place in places.ravel()])
    return ["; ".join(row) for row in zip(*columns, strict=True)] or ["always"] * len(states)


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _clause(node: ast.expr, alone: OpenMap, state: int) -> str:
    subject, key = _subject(node), alone.keys[state, :-1]
    if (key == NONE).all():
        return f"{subject}: none yet"
    if len(key) > 1 or (edges := _edges(node)) is None:
        return f"{subject} = {alone.name(state).removesuffix(', 0')}"
    return _binned(subject, edges, int(key[0]))


def _binned(subject: str, edges: list[str], place: int) -> str:
    if place == len(edges):
        return f"{subject} ≥ {edges[-1]}"
    return f"{edges[place - 1]} ≤ " * (place > 0) + f"{subject} < {edges[place]}"


def _edges(node: ast.expr) -> list[str] | None:
    match node:
        case ast.Call(ast.Name("bins"), [_, ast.List(edges)]):
            return [ast.unparse(edge) for edge in edges]
        case ast.Call(ast.Name("lag" | "first" | "last"), [inner, *_]):
            return _edges(inner)
    return None


def _bare(node: ast.expr) -> str:
    is_source = not isinstance(node, ast.Call) or ast.unparse(node).startswith("bins(")
    return _subject(node).removeprefix("previous " if is_source else "")


def _condition(node: ast.expr) -> str:
    match node:
        case ast.Compare(left, [ast.Eq()], [ast.Constant(int(place))]) if edges := _edges(left):
            if 0 <= place <= len(edges):
                return _binned(_bare(left), edges, place)
    return ast.unparse(node)


def _subject(node: ast.expr, back: int = 0) -> str:
    """`back` is the lag so far. A state's `action` and `reward` are those of the row before."""
    match node:
        case ast.Call(ast.Name("bins"), [inner, ast.List()]):
            return _subject(inner, back)
        case ast.Call(ast.Name("lag"), [inner, ast.Constant(int(steps))]):
            return _subject(inner, back + steps)
        case ast.Call(ast.Name("first"), [inner]) if not back:
            return f"first {_bare(inner)}"
        case ast.Call(ast.Name("last"), [inner], [ast.keyword("where", condition)]) if not back:
            return f"(last {_bare(inner)} when {_condition(condition)})"
        case ast.Subscript(ast.Name("obs" | "action" as source), ast.Constant(str(name))):
            back += source == "action"
        case ast.Name("action" | "reward" as name):
            back += 1
        case _:
            name = ast.unparse(node)
            name = name if len(name) <= _LONGEST_SUBJECT else f"{name[:_LONGEST_SUBJECT]}…"
    return name if not back else f"previous {name}" if back == 1 else f"{name} {back} rows back"
