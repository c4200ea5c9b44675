"""A quick bound on what each of many features explains, so that few need an exact score.

It needs only each cell's size and sum. One integer holds both, and features that are packed side
by side are counted together, so a step costs a fraction of an addition for each feature.
"""

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.compiling import kernel_with
from nonmarkov.experience.packing import MASK, SHIFT, WIDTH, WORD, Codes

PRIOR_STEPS = 2.0
"""Added to each cell's size, so that of two features that explain as much, the coarser wins."""
_STEPS_A_JOINT_CELL = 32
_TOGETHER = 4
"""Counts that are kept at once. One alone would wait for its own last addition."""


def tokens_for(residuals: Floats) -> tuple[Ints, float]:
    """Each residual in a number's high bits, and 1 in its low bits; and the unit of the former."""
    bits = len(residuals).bit_length()
    unit = float(np.abs(residuals).sum()) / 2 ** (61 - bits)
    return (np.rint(residuals / unit).astype(np.int64) << bits) + 1, unit


def screen(
    codes: Codes,
    which: Ints,
    steps: Ints,
    places: Ints,
    tokens: tuple[Ints, float],
    variances: Floats,
) -> Floats:
    """[feature, 3]: its cells' squared sums over their sizes; and their mean and variance by luck.

    `places` numbers the cells of `steps`, and `variances` is of each cell's residuals. Luck is
    reckoned as if steps were independent.
    """
    fields, parents = codes.fields[which], len(variances)
    order = np.lexsort((fields[:, SHIFT], fields[:, WORD]))
    runs, firsts = _runs(fields[order], len(steps) // (_STEPS_A_JOINT_CELL * parents))
    tables = np.zeros((_TOGETHER + 1, parents * runs[:, WIDTH].max()), np.int64)
    found, bits = np.zeros((len(which), 3)), len(steps).bit_length()
    for first in range(0, len(runs), _TOGETHER):
        part = runs[first : first + _TOGETHER]
        _tally(codes.words, part, steps, places, tokens[0], parents, tables)
        members = firsts[first : first + _TOGETHER + 1]
        _sum_up(part, members, order, fields, tables, bits, tokens[1], variances, found)
    return found


def _runs(fields: Ints, widest: int) -> tuple[Ints, Ints]:
    """Joins neighbouring fields, up to this width. Also the first field of each run."""
    runs: list[list[int]] = []
    firsts = []
    for at, (word, shift, mask, width) in enumerate(fields.tolist()):
        if runs and runs[-1][WORD] == word and width << (gap := shift - runs[-1][SHIFT]) <= widest:
            runs[-1][MASK] |= ((mask + 1) << gap) - 1
            runs[-1][WIDTH] = max(runs[-1][WIDTH], width << gap)
        else:
            runs.append([word, shift, mask, width])
            firsts.append(at)
    spare = -len(runs) % _TOGETHER
    return np.array(runs + [[0, 0, 0, 1]] * spare), np.array(firsts + [len(fields)] * (spare + 1))


@kernel_with(_nrt=False)
def _tally(
    words: Ints, runs: Ints, steps: Ints, places: Ints, tokens: Ints, parents: int, tables: Ints
) -> None:
    """Adds each step's token to `tables[run, code * parents + place]`."""
    a, a_shift, a_mask = words[runs[0, WORD]], runs[0, SHIFT], runs[0, MASK]
    b, b_shift, b_mask = words[runs[1, WORD]], runs[1, SHIFT], runs[1, MASK]
    c, c_shift, c_mask = words[runs[2, WORD]], runs[2, SHIFT], runs[2, MASK]
    d, d_shift, d_mask = words[runs[3, WORD]], runs[3, SHIFT], runs[3, MASK]
    for at in range(len(steps)):
        step, place, token = steps[at], places[at], tokens[at]
        in_a = np.uint64((a[step] >> a_shift & a_mask) * parents + place)
        in_b = np.uint64((b[step] >> b_shift & b_mask) * parents + place)
        in_c = np.uint64((c[step] >> c_shift & c_mask) * parents + place)
        in_d = np.uint64((d[step] >> d_shift & d_mask) * parents + place)
        tables[0, in_a] += token
        tables[1, in_b] += token
        tables[2, in_c] += token
        tables[3, in_d] += token


@kernel_with(_nrt=False, fastmath=True)
def _sum_up(
    runs: Ints,
    members: Ints,
    order: Ints,
    fields: Ints,
    tables: Ints,
    bits: int,
    unit: float,
    variances: Floats,
    found: Floats,
) -> None:
    """Leaves the tables empty."""
    parents, own = len(variances), tables[_TOGETHER]
    for run in range(_TOGETHER):
        joint = tables[run]
        for member in range(members[run], members[run + 1]):
            feature = order[member]
            shift, mask = fields[feature, SHIFT] - runs[run, SHIFT], fields[feature, MASK]
            for code in range(runs[run, WIDTH]):
                source, target = code * parents, (code >> shift & mask) * parents
                for place in range(parents):
                    own[np.uint64(target + place)] += joint[np.uint64(source + place)]
            bound = mean = spread = 0.0
            for code in range(fields[feature, WIDTH]):
                for place in range(parents):
                    token = own[np.uint64(code * parents + place)]
                    own[np.uint64(code * parents + place)] = 0
                    size, total = float(token & ((1 << bits) - 1)), (token >> bits) * unit
                    weight = 1 / (size + PRIOR_STEPS)
                    share = weight * variances[place]
                    bound += weight * total * total
                    mean += share * size
                    spread += 2 * share * share * size * (size - 1)
            found[feature, 0], found[feature, 1], found[feature, 2] = bound, mean, spread
        for cell in range(runs[run, WIDTH] * parents):
            joint[cell] = 0
