"""Adds features to a state map of any kind."""

from typing import Any, NamedTuple

from nonmarkov.arrays import Floats
from nonmarkov.compiling import struct
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.selecting import Features, spec_of
from nonmarkov.processes.process import Interface
from nonmarkov.states import Spec
from nonmarkov.states.key_index import KeyIndex, key_index
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker


def with_features(state_map: BoundMap, features: Features, batch: Batch) -> BoundMap:
    """Unless the map is a spec, the result knows only those of its states that the batch met."""
    if isinstance(state_map.source, Spec):
        return spec_of((*state_map.source.parts, *features)).bind(batch.interface)
    added = spec_of(features).bind(batch.interface)
    return _Joined(batch.states(state_map)[0], batch.states(added)[0])


@struct
class _JoinedTracker(NamedTuple):
    one: Any
    other: Any
    known: KeyIndex
    memory: None = None

    def begin(self, lane: int, symbol: int, fields: Floats) -> int:
        self.known.probe[0] = self.one.begin(lane, symbol, fields)
        self.known.probe[1] = self.other.begin(lane, symbol, fields)
        return self.known.number()

    def advance(self, lane: int, action: int, symbol: int, reward: float, fields: Floats) -> int:
        self.known.probe[0] = self.one.advance(lane, action, symbol, reward, fields)
        self.known.probe[1] = self.other.advance(lane, action, symbol, reward, fields)
        return self.known.number()

    def spare(self) -> int:
        return self.known.spare()


class _Joined(OpenMap):
    def __init__(self, one: BoundMap, other: BoundMap) -> None:
        super().__init__(one.source, one.interface, width=2)
        self._maps = one, other

    def bind(self, interface: Interface) -> BoundMap:
        return _Joined(*self._maps)

    def tracker(self, lanes: int = 1, room: int = 0) -> OpenTracker:
        one, other = (each.tracker(lanes) for each in self._maps)
        return _JoinedTracker(one, other, key_index(self.keys, room))

    def label(self, state: int) -> Any:
        return tuple(map(int, self.keys[state]))
