"""`.pomdp` files: written by the grammar, and then mostly changed a little."""

import numpy as np

import nonmarkov as nm
from nonmarkov.sources.pomdp import read_pomdp

from .mutating import garbled, mutated, overwrite

WORDS = """* : T O R OO T: R: uniform identity reset start include exclude states actions values
    observations discount cost s0 s1 a0 o0 0 1 2 3 7 -1 -0 +1 00 0.5 1.0 1. .5 1e0 1_0 0x1 ٣ ²
    1e-320 1e308 -1e308 1.797e308 1e999 nan inf 10000001 2147483648 4294967296
    9223372036854775808 999999999999999999 # \ufeff""".split()  # noqa: SIM905
WORDS += ["9" * 5000, "\n"]
ROWS = {1: ["1"], 2: ["1 0", "0 1", "0.5 0.5", "1e-300 1"], 3: ["0 0 1", ".333 .333 .333", "1 0 0"]}
REWARDS = ["0", "1", "-1", "2.5", "1e-9", "1e9", "0", "-3", "1", "1e-320", "1.797e308", "-1e308"]


def make(rng):
    text = grammatical(rng)
    if rng.random() < 0.1:
        return text
    words = text.split(" ")
    for _ in range(rng.choice((1, 1, 2, 3))):
        words = mutated(words, WORDS, rng)
    text = " ".join(words)
    return garbled(text, rng) if rng.random() < 0.3 else text


def grammatical(rng):
    pick = rng.choice
    sizes = {"a": pick((1, 2)), "s": pick((1, 2, 3)), "o": pick((0, 1, 2, 3))}
    lines = [
        f"discount : {pick(('0', '0.9', '0.99999', '1'))}",
        pick(("", "values : cost", "values : reward")),
    ]
    keys = {}
    for subject in ("actions", "states", "observations"):
        size = sizes[letter := subject[0]]
        names = [f"{letter}{index}" for index in range(size)] * pick((0, 1))
        keys[letter] = ["*", *names, *map(str, range(size))]
        lines += [f"{subject} : {' '.join(names) or size}"] * (size > 0)
    row, state = pick(ROWS[sizes["s"]]), pick(keys["s"])
    starts = (f": {row}", f": {state}", f"include : {state}", f"exclude : {state}", ": uniform")
    lines += [f"start {pick(starts)}"] * pick((0, 1))
    lines += [f"T : * {pick(('identity', 'uniform'))}", "O : * uniform" * (sizes["o"] > 0)]
    tables = {"T": "ass", "R": "ass"} | ({"O": "aso", "R": "asso"} if sizes["o"] else {})
    for _ in range(rng.randrange(4)):
        axes = tables[table := pick(list(tables))]
        given = len(axes) - pick((0, 1, 2))
        width, rows = sizes[axes[-1]], sizes[axes[-2]] if given == len(axes) - 2 else 1
        if table == "R":
            body = rng.choices(REWARDS, k=1 if given == len(axes) else rows * width)
        elif given == len(axes):
            body = [pick(("0", "1", "0.5", "1e-9"))]
        elif rng.random() < 0.3:
            body = [pick(("uniform", "identity", "reset"))]
        else:
            body = rng.choices(ROWS[width], k=rows)
        lines.append(" : ".join([table, *(pick(keys[axis]) for axis in axes[:given])]))
        lines += body
    return "\n ".join(lines)


def use(text, rng, path):
    overwrite(path, text.encode(errors="surrogatepass"))
    model = read_pomdp(path)
    tables = [(model.offsets, model.successors, model.probabilities, model.n_states)]
    if (shown := model.emissions) is not None:
        tables.append((shown.indptr, shown.indices, shown.data, model.n_observations))
    for offsets, columns, chances, width in tables:
        assert len(offsets) == model.rewards.size + 1
        assert 0 <= columns.min() <= columns.max() < width
        assert chances.min() > 0
        assert abs(np.add.reduceat(chances, offsets[:-1]) - 1).max() < 1e-12
    assert abs(model.start.sum() - 1) < 1e-12
    assert np.isfinite(model.rewards).all()
    if rng.random() < 0.02:
        assert np.isfinite(nm.learn(model, steps=20, threads=1).q).all()
