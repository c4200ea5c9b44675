"""Random numbers for kernels: SplitMix64, with a stream for each lane."""

from collections.abc import Sequence

import numpy as np

from nonmarkov.arrays import Ints, unshared
from nonmarkov.compiling import inlined

SPAN = 2**32


def streams(seeds: Sequence[np.random.SeedSequence], purpose: int) -> Ints:
    """A stream for each seed. Those for different purposes are independent."""
    states = [seed.generate_state(purpose + 1, np.uint64)[purpose] for seed in seeds]
    return unshared(len(states), np.uint64, states)


@inlined
def draw(states: Ints, lane: int) -> tuple[int, int]:
    """Two independent numbers, uniform below `SPAN`."""
    bits = states[lane] + np.uint64(0x9E3779B97F4A7C15)
    states[lane] = bits
    bits = mix(bits)
    return np.int64(bits >> np.uint64(32)), np.int64(bits & np.uint64(SPAN - 1))  # type: ignore[return-value]


@inlined
def mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def below(count: int, number: int) -> int:
    """Scales a drawn number to the range from 0 to `count`, without dividing."""
    return np.int64((np.uint64(number) * np.uint64(count)) >> np.uint64(32))  # type: ignore[return-value]
