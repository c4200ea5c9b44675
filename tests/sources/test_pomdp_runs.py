import random
from pathlib import Path

import pytest

from nonmarkov.errors import InputError
from nonmarkov.sources.pomdp import parsing, runs
from nonmarkov.sources.pomdp.text import Text

HEADER = "discount: 0.9\nstates: left T\nactions: 2\nobservations: dim lit\n"
WORDS = {"a": ["0", "1", "*"], "s": ["left", "T", "1", "*"], "o": ["dim", "0", "*"]}
ODD = ["", "7", "nan", "1e999", "uniform", ":", "T", "R:", "é", "\xa0", "\x1c", "1 0", "start"]


def random_file(rng):
    words = []
    for table, axes in rng.choices([("T", "ass"), ("O", "aso"), ("R", "asso")], k=3):
        for _ in range(rng.randrange(70)):
            words.append(table)
            for axis in axes:
                words += [rng.choice([":", " : ", ":\n"]), rng.choice(WORDS[axis])]
            words += [rng.choice(" \n\t"), rng.choice(["0", ".5", "-1e-3"]), rng.choice(" \n")]
    for _ in range(rng.randrange(2) if words else 0):
        words[rng.randrange(len(words))] = rng.choice(ODD)
    return HEADER + "".join(words)


def outcome(content):
    try:
        return parsing.parse(Text(Path("case.pomdp"), content))[1].rules
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(3))
def test_runs_give_the_rules_places_and_errors_of_single_entries(seed, monkeypatch):
    rng, added = random.Random(seed), []
    files = [random_file(rng) for _ in range(100)]

    def watched(*arguments):
        added.append(runs.add_run(*arguments))
        return added[-1]

    monkeypatch.setattr(parsing, "add_run", watched)
    together = list(map(outcome, files))
    assert sum(is_added for is_added, _ in added) > 50
    monkeypatch.setattr(parsing, "add_run", lambda content, colon, *_: (False, colon))
    assert together == list(map(outcome, files))
