"""Random numbers for kernels: SplitMix64."""

import numpy as np

from nonmarkov.arrays import Ints, unshared
from nonmarkov.compiling import inlined, signed

SPAN = 2**32


def stream(seed: np.random.SeedSequence, purpose: int) -> Ints:
    """The state of a generator. Those for different purposes are independent."""
    return unshared(1, np.uint64, seed.generate_state(purpose + 1, np.uint64)[purpose])


@inlined
def draw(state: Ints) -> tuple[int, int]:
    """Two independent numbers, uniform below `SPAN`."""
    bits = state[0] + np.uint64(0x9E3779B97F4A7C15)
    state[0] = bits
    bits = mix(bits)
    return signed(bits >> np.uint64(32)), signed(bits & np.uint64(SPAN - 1))


@inlined
def mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def below(count: int, number: int) -> int:
    """Scales a drawn number to the range from 0 to `count`, without dividing."""
    return signed((np.uint64(number) * np.uint64(count)) >> np.uint64(32))
