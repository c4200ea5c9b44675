"""Lays out a small directed graph in rows, from its first node down.

An edge has a place of its own in every row that it crosses, and its label takes one of them. So
no label or box covers another.
"""

from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple
from unicodedata import east_asian_width

import numpy as np
from scipy.optimize import isotonic_regression

_LETTER, _GAP, _PADDING = 7.4, 14, 12
_BOX_HEIGHT, _LINE_HEIGHT, _ROW_GAP = 42, 15, 32
_ARROW = 7
_SWEEPS = 12


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    title: str
    subtitle: str


class Arrow(NamedTuple):
    path: str
    head: str
    x: float
    y: float
    lines: list[str]
    width: float


class Diagram(NamedTuple):
    width: float
    height: float
    boxes: list[Box]
    arrows: list[Arrow]


@dataclass(eq=False)
class _Place:
    row: int
    width: float = 0.0
    height: float = 0.0
    x: float = 0.0
    y: float = 0.0
    neighbours: list["_Place"] = field(default_factory=list)

    def beside(self, side: int) -> list["_Place"]:
        return [other for other in self.neighbours if other.row == self.row + side]


def diagram_of(nodes: dict[int, tuple[str, str]], edges: list[tuple[int, int, str]]) -> Diagram:
    """`nodes` has two lines of text for each, in the order of a breadth-first walk."""
    boxes: dict[int, _Place] = {}
    for node, texts in nodes.items():
        joined = [a if b == node else b for a, b, _ in edges if node in (a, b)]
        depth = max((boxes[other].row + 2 for other in joined if other in boxes), default=0)
        height: float = _BOX_HEIGHT if texts[1] else _BOX_HEIGHT - _LINE_HEIGHT
        boxes[node] = _Place(depth, max(_width(*texts) + 2 * _PADDING, 60), height)
    labels = [text.replace(", ", ",\n").splitlines() for _, _, text in edges]
    routes = [_route(boxes[a], boxes[b], own) for (a, b, _), own in zip(edges, labels, strict=True)]
    places = [*boxes.values(), *(place for route in routes for place in route[1:-1])]
    rows = [[each for each in places if each.row == row] for row in range(_last_row(places) + 1)]
    _arrange(rows)
    left, top = min(each.x - each.width / 2 for each in places) - _GAP, 2.0
    for row in rows:
        height = max(each.height for each in row)
        for each in row:
            each.x, each.y = round(each.x - left, 1), top + height / 2
        top += height + _ROW_GAP
    return Diagram(
        round(max(each.x + each.width / 2 for each in places) + _GAP),
        round(top - _ROW_GAP + 2),
        [Box(at.x, at.y, at.width, at.height, *nodes[node]) for node, at in boxes.items()],
        [_arrow(route, own, rows) for route, own in zip(routes, labels, strict=True)],
    )


def _last_row(places: list[_Place]) -> int:
    return max(each.row for each in places)


def _width(*lines: str) -> float:
    """In a monospaced font."""
    cells = (sum(1 + (east_asian_width(each) in "WF") for each in line) for line in lines)
    return round(_LETTER * max(cells, default=0))


def _route(source: _Place, target: _Place, lines: list[str]) -> list[_Place]:
    side = 1 if target.row > source.row else -1
    route = [source, *map(_Place, range(source.row + side, target.row, side)), target]
    route[1].width, route[1].height = _width(*lines), _LINE_HEIGHT * len(lines)
    for one, other in pairwise(route):
        one.neighbours.append(other)
        other.neighbours.append(one)
    return route


def _arrange(rows: list[list[_Place]]) -> None:
    """Draws each place towards its neighbours: first to order the rows, then to space them."""
    for sweep in range(3 * _SWEEPS):
        side = 1 if sweep % 2 else -1
        for row in rows[::-side]:
            wishes = {}
            for each in row:
                near = each.beside(side) if sweep <= _SWEEPS else each.neighbours
                wishes[each] = fmean(other.x for other in near or [each])
            if sweep <= _SWEEPS:
                row.sort(key=wishes.__getitem__)
            widths = np.array([each.width + _GAP for each in row])
            packed = widths.cumsum() - widths / 2
            slack = isotonic_regression(np.array([wishes[each] for each in row]) - packed).x
            for each, x in zip(row, (packed + slack).tolist(), strict=True):
                each.x = x


def _port(box: _Place, towards: _Place) -> float:
    """Edges meet a box's side in the order in which they come, evenly apart."""
    ordered = sorted(box.beside(towards.row - box.row), key=lambda other: other.x)
    return round(box.x + box.width * ((ordered.index(towards) + 1) / (len(ordered) + 1) - 0.5), 1)


def _arrow(route: list[_Place], lines: list[str], rows: list[list[_Place]]) -> Arrow:
    source, *between, target = route
    side = 1 if target.row > source.row else -1
    x, y = _port(source, between[0]), source.y + side * source.height / 2
    tip_x, tip_y = _port(target, between[-1]), target.y - side * target.height / 2
    stops = [
        (
            each.x,
            each.y - side * (height := max(other.height for other in rows[each.row])) / 2,
            height,
        )
        for each in between
    ]
    path, base = f"M{x:g},{y:g}", tip_y - side * _ARROW
    for next_x, next_y, length in [*stops, (tip_x, base, 0)]:
        middle = (y + next_y) / 2
        path += f"C{x:g},{middle:g} {next_x:g},{middle:g} {next_x:g},{next_y:g}v{side * length:g}"
        x, y = next_x, next_y + side * length
    head = f"{tip_x:g},{tip_y:g} {tip_x - 4:g},{base:g} {tip_x + 4:g},{base:g}"
    named = between[0]
    return Arrow(path, head, named.x, named.y - named.height / 2, lines, named.width)
