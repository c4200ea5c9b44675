"""The values of many features at every step, packed into as few bits as each one needs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.states.features import NONE

MOST_CODE = 30_000
WORD, SHIFT, MASK, WIDTH = range(4)
_WORD_BITS = 16


class Codes(NamedTuple):
    """A feature's code is its whole-numbered value, from 1 up, and 0 where it has none."""

    words: Ints  # [word, step]
    fields: Ints  # [feature, 4]: its code is `words[WORD] >> SHIFT & MASK`, and is below WIDTH

    def column(self, feature: int) -> Ints:
        word, shift, mask, _ = self.fields[feature].tolist()
        codes: Ints = self.words[word] >> shift & mask
        return codes


def packed(columns: Iterable[tuple[int, Floats]], features: int, steps: int) -> Codes:
    """`columns` gives each feature's number and values, in any order."""
    # Memory that is never written to is never taken.
    words, fields = np.empty((features, steps), np.uint16), np.zeros((features, 4), np.int64)
    codes, word, shift = np.empty(steps, np.int16), -1, _WORD_BITS
    for feature, values in columns:
        largest = _encode(values, codes)
        if shift + (bits := largest.bit_length()) > _WORD_BITS or word < 0:
            word, shift = word + 1, 0
            words[word] = 0
        words[word] |= codes.view(np.uint16) << shift
        fields[feature] = word, shift, (1 << bits) - 1, largest + 1
        shift += bits
    return Codes(words[: word + 1], fields)


@kernel_with(_nrt=False)
def _encode(values: Floats, codes: Ints) -> int:
    """Returns the largest code."""
    missing = least = np.int16(MOST_CODE + 1)
    largest = np.int16(0)
    for step in range(len(codes)):
        kept = np.int16(min(max(values[step], -MOST_CODE), MOST_CODE))
        codes[step] = code = missing if values[step] == NONE else kept
        least = min(least, code)
    for step in range(len(codes)):
        code = np.int16(min(np.int32(np.int32(codes[step]) - least + 1), np.int32(MOST_CODE)))
        codes[step] = code = np.int16(0) if codes[step] == missing else code
        largest = max(largest, code)
    return int(largest)
