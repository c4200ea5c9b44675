"""States and actions in words, for people who have not read the spec language."""

import ast
from itertools import product
from typing import Any, cast

import numpy as np

from nonmarkov.experience.candidates import field_names
from nonmarkov.offline.phrases import bare, binned, edges_of, parsed, subject_of
from nonmarkov.processes.spaces import Finite, Space
from nonmarkov.states import Spec
from nonmarkov.states.features import NONE
from nonmarkov.states.maps import BoundMap, OpenMap
from nonmarkov.states.spec_compiler import SpecCompiler

_LONGEST_PATH = 6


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
    subjects = (bare(parsed(name)) for name in field_names(space, source))
    return ", ".join(f"{name} = {label}" for name, label in zip(subjects, labels, strict=True))


def meanings(state_map: BoundMap, states: list[int]) -> list[str]:
    seen = state_map.interface.observations
    if not isinstance(state_map.source, Spec):
        return [state_map.name(state) for state in states]
    if not isinstance(state_map, OpenMap):
        if seen.size == 1:
            return ["always"] * len(states)
        name = f"{subject_of(parsed(field_names(seen, 'obs')[0]))} = " * (len(seen.fields) == 1)
        return [f"{name}{value_label(seen, state, 'obs')}" for state in states]
    columns, first = [], 0
    for part in state_map.source.parts:
        for text in field_names(seen, "obs") if part == "obs" else [part]:
            # The constant keeps a lone `obs` from being read as the last observation's own map.
            alone = cast("OpenMap", Spec(f"{text}, 0").bind(state_map.interface))
            width = alone.keys.shape[1] - 1
            values = state_map.keys[states, first : first + width]
            first += width
            if not isinstance(parsed(text), ast.Constant):
                distinct, places = np.unique(values, axis=0, return_inverse=True)
                alone = alone.knowing(np.pad(distinct, ((0, 0), (0, 1))))
                words = [_clause(parsed(text), alone, at) for at in range(len(distinct))]
                columns.append([words[place] for place in places.ravel()])
    return ["; ".join(row) for row in zip(*columns, strict=True)] or ["always"] * len(states)


def _clause(node: ast.expr, alone: OpenMap, state: int) -> str:
    subject, key = subject_of(node), alone.keys[state, :-1]
    if (key == NONE).all():
        return f"{subject}: none yet"
    match node:
        case ast.Call(ast.Name("automaton"), [*inputs, table]):
            return _node(inputs, ast.literal_eval(table), int(key[0]), alone)
        case ast.Compare():
            return f"{'' if key[0] else 'not '}{subject}"
    if len(key) > 1 or (edges := edges_of(node)) is None:
        return f"{subject} = {alone.name(state).removesuffix(', 0')}"
    return binned(subject, edges, int(key[0]))


def _node(inputs: list[ast.expr], table: list[list[int]], node: int, alone: OpenMap) -> str:
    """Names an automaton's node by a shortest history that leads to it."""
    compiler, values = SpecCompiler(alone.interface), []
    for each in inputs:
        field = cast("Finite", compiler.features(each)[0].field)
        values.append([field.name(place) for place in range(field.count)])
    letters, paths, waiting = list(map("+".join, product(*values))), {0: list[str]()}, [0]
    for source in waiting:
        for letter, target in zip(letters, table[source], strict=True):
            if target not in paths:
                paths[target] = [*paths[source], letter]
                waiting.append(target)
    path = paths.get(node, [])
    shown = " → ".join(path[:_LONGEST_PATH]) + " → …" * (len(path) > _LONGEST_PATH)
    example = f"as after {shown}" if path else "as at the start"
    return f"memory of {'+'.join(map(bare, inputs))} = {node} ({example})"
