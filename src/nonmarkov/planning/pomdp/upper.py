"""The upper bound: the fast informed bound, lowered by sawtooth interpolation between points.

V* is convex. So if a belief is `share` times a point's belief plus a remainder that is nowhere
negative, its value is at most `share` times the point's bound plus a bound for the remainder.
Any point gives a sound bound; the index here only finds a good one quickly.

A point is filed under its likeliest state, since it is of no use to a belief that lacks that
state. Buckets are in order of age, so a belief that has been valued before reads only their ends.
"""

from typing import Any, NamedTuple

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.compiling import inlined, routine, signed
from nonmarkov.planning.pomdp.graph import Graph, belief_of
from nonmarkov.planning.pomdp.storage import (
    Records,
    pasted,
    record,
    with_room,
)

PEG = record(
    stamp=np.int64,
    gain=np.float64,  # 0 once the point is withdrawn
    node=np.int32,
    second=np.uint32,  # the next likeliest states
    third=np.uint32,
    fourth=np.uint32,
    per_first=np.float32,  # one over their probabilities
    per_second=np.float32,
    per_third=np.float32,
    per_fourth=np.float32,
)
"""Enough of a point to rule it out for most beliefs without reading the rest."""
BUCKET = record(start=np.int64, count=np.int64, capacity=np.int64, stamp=np.int64)
_TALLY = record(stamp=np.int64, filled=np.int64, need=np.int64, work=np.int64)

_FIRST_CAPACITY = 8


class Points(NamedTuple):
    informed: Floats
    """Bounds on Q* where the state is known. By convexity their means bound it at any belief."""
    corners: Floats
    """A bound on V* where the state is known."""
    datum: Floats
    """The corners as they were when the gains were measured."""
    buckets: Records
    pegs: Records
    tally: Records
    dense: Floats  # scratch, all zero between calls
    sums: Floats

    @staticmethod
    def of(informed: Floats) -> "Points":
        n_states, n_actions = informed.shape
        tally = np.zeros(1, dtype=_TALLY)
        tally["stamp"], tally["need"] = 1, _FIRST_CAPACITY
        corners = informed.max(axis=1)
        buckets, pegs = np.zeros(n_states, dtype=BUCKET), np.zeros(256, dtype=PEG)
        scratch = np.zeros(n_states), np.zeros(n_actions)
        return Points(informed, corners, corners.copy(), buckets, pegs, tally, *scratch)

    def with_room(self) -> "Points":
        tally = self.tally[0]
        return self._replace(pegs=with_room(self.pegs, tally.filled, tally.need))


@inlined
def has_room(points: Points) -> bool:
    """Whether one more point fits."""
    return bool(points.tally[0].filled + points.tally[0].need <= len(points.pegs))


@inlined
def _mean(belief: Records, values: Floats) -> float:
    total = 0.0
    for entry in belief:
        total += entry.weight * values[entry.state]
    return total


@inlined
def _share(dense: Floats, point: Records, least: float) -> float:
    """The most of `point` that fits under `dense`, or 0 if that is no more than `least`."""
    share = 2.0
    for entry in point:
        if dense[entry.state] < share * entry.weight:
            share = dense[entry.state] / entry.weight
            if share <= least:
                return 0.0
    return share


@routine
def tighten_upper(points: Points, graph: Graph, belief: Records, slot: Any) -> None:
    """Tightens `slot.upper` by its own point, its child and the points that it has not seen."""
    _spread(points, belief)
    _choose_point(points, graph, belief, slot)
    if slot.point >= 0:
        point, share = graph.nodes[slot.point], slot.share
        for entry in belief_of(graph, point):
            points.dense[entry.state] -= share * entry.weight
        slot.rest = _drain(points, belief)
        jointly = -np.inf  # Q* is convex too, and both parts must take the same action
        for action in range(len(points.sums)):
            part = share * min(point.upper, graph.choices[slot.point, action].upper)
            jointly = max(jointly, part + points.sums[action])
        slot.upper = min(slot.upper, share * point.upper + slot.rest, jointly)
        _spread(points, belief)
    slot.upper = min(slot.upper, _drain(points, belief))


@pasted
def _choose_point(points: Points, graph: Graph, belief: Records, slot: Any) -> None:
    """Sets the slot's `point` and `share` to those that gain most on the corners."""
    dense, best, work = points.dense, 0.0, 0
    if slot.point >= 0:
        best = slot.share * graph.nodes[slot.point].gain
    if slot.child >= 0 and slot.child != slot.point:
        child = graph.nodes[slot.child]
        fits = _share(dense, belief_of(graph, child), 0.0)
        if fits > 0 and not fits * child.gain < best:  # the gain is NaN if values are infinite
            slot.point, slot.share, best = slot.child, fits, fits * child.gain
    best = max(best, 0.0)
    seen = slot.points_seen
    for entry in belief:
        bucket = points.buckets[entry.state]
        if bucket.stamp < seen:
            continue
        pegs, weight = points.pegs[bucket.start :], entry.weight
        for position in range(bucket.count - 1, -1, -1):
            peg = pegs[np.uint64(position)]
            if peg.stamp < seen:
                break
            work += 2
            fits = min(weight * peg.per_first, dense[peg.second] * peg.per_second)
            fits = min(fits, dense[peg.third] * peg.per_third, dense[peg.fourth] * peg.per_fourth)
            if fits * peg.gain > best:
                work += 25
                fits = _share(dense, belief_of(graph, graph.nodes[peg.node]), best / peg.gain)
                if fits > 0:
                    slot.point, slot.share, best = peg.node, fits, fits * peg.gain
    slot.points_seen = points.tally[0].stamp
    points.tally[0].work += work


@inlined
def _spread(points: Points, belief: Records) -> None:
    for entry in belief:
        points.dense[entry.state] = entry.weight


@inlined
def _drain(points: Points, belief: Records) -> float:
    """A bound for the mass in `dense`, which it clears. Leaves one for each action in `sums`."""
    sums, by_corners = points.sums, 0.0
    for action in range(len(sums)):
        sums[action] = 0.0
    for entry in belief:
        weight = points.dense[entry.state]
        points.dense[entry.state] = 0.0
        if weight > 0:
            by_corners += weight * points.corners[entry.state]
            for action in range(len(sums)):
                sums[action] += weight * points.informed[entry.state, action]
    informed = -np.inf
    for total in sums:
        informed = max(informed, total)
    points.tally[0].work += 15 + len(belief) * (8 + len(sums)) // 2
    return min(by_corners, informed)


@inlined
def _likeliest(belief: Records, first: int, second: int, third: int) -> int:
    """The index of the likeliest entry but those three, or `first` if there is no other."""
    best, weight = first, 0.0
    for i in range(len(belief)):
        if belief[i].weight > weight and i != first and i != second and i != third:
            best, weight = i, belief[i].weight
    return best


@inlined
def withdraw(points: Points, node: Any) -> None:
    if node.peg >= 0:
        points.pegs[points.buckets[node.bucket].start + node.peg].gain = 0.0
        node.peg = -1


@routine
def remeasure(points: Points, graph: Graph, number: int) -> None:
    """Brings a node's gain up to date, and its state's bounds if it is sure of its state."""
    node = graph.nodes[number]
    belief = belief_of(graph, node)
    node.gain = _mean(belief, points.datum) - node.upper
    if len(belief) == 1:
        state, weight = belief[0].state, belief[0].weight
        points.corners[state] = min(points.corners[state], node.upper / weight)
        for action in range(len(points.sums)):
            bound = min(node.upper, graph.choices[number, action].upper) / weight
            points.informed[state, action] = min(points.informed[state, action], bound)
    if node.peg >= 0:
        points.pegs[points.buckets[node.bucket].start + node.peg].gain = node.gain


@routine
def publish(points: Points, graph: Graph, number: int) -> None:
    """Makes a node the newest point."""
    node, tally = graph.nodes[number], points.tally[0]
    belief = belief_of(graph, node)
    withdraw(points, node)
    remeasure(points, graph, number)
    if len(belief) == 1 or not node.gain > 0:
        return
    none = signed(-1)
    first = _likeliest(belief, none, none, none)
    second = _likeliest(belief, first, none, none)
    third = _likeliest(belief, first, second, none)
    fourth = _likeliest(belief, first, second, third)
    node.bucket = belief[first].state
    bucket = points.buckets[node.bucket]
    if bucket.count == bucket.capacity:
        _compact(points, graph, bucket)
    node.peg, peg = bucket.count, points.pegs[bucket.start + bucket.count]
    peg.stamp, peg.gain, peg.node = tally.stamp, node.gain, number
    peg.per_first = 1 / belief[first].weight
    peg.second, peg.per_second = belief[second].state, 1 / belief[second].weight
    peg.third, peg.per_third = belief[third].state, 1 / belief[third].weight
    peg.fourth, peg.per_fourth = belief[fourth].state, 1 / belief[fourth].weight
    bucket.stamp = tally.stamp
    bucket.count += 1
    tally.stamp += 1
    tally.work += 30 + 4 * len(belief)


@pasted
def withdraw_if_idle(points: Points, graph: Graph, number: int) -> None:
    """Withdraws a point at whose belief the other points give a better bound."""
    node = graph.nodes[number]
    if node.peg < 0:
        return
    own, peg = graph.slots[node.own], points.pegs[points.buckets[node.bucket].start + node.peg]
    peg.gain = 0.0
    tighten_upper(points, graph, belief_of(graph, node), own)
    if own.upper < node.upper:
        node.upper = own.upper
        withdraw(points, node)
    remeasure(points, graph, number)


@pasted
def _compact(points: Points, graph: Graph, bucket: Any) -> None:
    """Drops a full bucket's withdrawn points, and moves it if it is still nearly full."""
    tally, pegs, alive = points.tally[0], points.pegs[bucket.start :][: bucket.count], 0
    for position in range(len(pegs)):
        alive += graph.nodes[pegs[position].node].peg == position
    if 5 * alive >= 4 * bucket.capacity:
        bucket.start, bucket.capacity = tally.filled, max(_FIRST_CAPACITY, bucket.capacity * 3 // 2)
        tally.filled += bucket.capacity
        tally.need = max(tally.need, 2 * bucket.capacity)
    bucket.count = 0
    for position in range(len(pegs)):
        node = graph.nodes[pegs[position].node]
        if node.peg == position:
            points.pegs[bucket.start + bucket.count] = pegs[position]
            node.peg = bucket.count
            bucket.count += 1
