import ctypes
import enum
import json
import os
import subprocess
import sys
from collections import Counter, defaultdict, deque, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import sparse

from nonmarkov.saving.fingerprints import fingerprint
from nonmarkov.saving.objects import Opaque
from nonmarkov.saving.snapshots import Recorder, Snapshot

Card = namedtuple("Card", "suit rank")
Suit = enum.Enum("Suit", "RED BLACK")
DEALT = 0


@dataclass
class Hand:
    cards: list


class Game:
    def play(self):
        global DEALT
        DEALT += 1
        self.hand = Hand([Card(Suit.RED, np.int8(3))])
        self.also = self.hand.cards
        self.board = np.asfortranarray(np.arange(12.0).reshape(3, 4))
        self.corner = self.board[::-1, 1::2]
        self.recent, self.counts = deque([1, 2], maxlen=2), Counter("aab")
        self.piles = defaultdict(list, {(1, "a"): [float("inf"), b"\0", 2**80, 1j, range(3)]})
        self.rng, self.matrix = np.random.default_rng(1), sparse.eye_array(3).tocsr()
        self.rng.random()
        self.itself, self.seen = self, {frozenset({1}), None}


def through_a_file(snapshot):
    return Snapshot(json.loads(json.dumps(snapshot.tree)), list(map(bytes, snapshot.chunks)))


def test_a_restored_object_holds_and_shares_what_the_first_did(monkeypatch):
    monkeypatch.setitem(globals(), "DEALT", 0)
    first, second = Game(), Game()
    writing, reading = Recorder(first), Recorder(second)
    first.play()
    snapshot = through_a_file(writing.capture(first))
    globals()["DEALT"] = 0
    assert reading.restore(snapshot) is second is second.itself
    assert DEALT == 1
    for name in ("hand", "recent", "counts", "piles", "seen"):
        assert getattr(first, name) == getattr(second, name)
    assert second.also is second.hand.cards
    assert second.rng.random() == first.rng.random()
    assert (second.matrix != first.matrix).nnz == 0
    for game in (first, second):
        game.corner[0, 0] = -1
    assert np.array_equal(second.board, first.board)
    assert second.board.flags.f_contiguous


@pytest.mark.parametrize(
    "hidden",
    [iter([1]), np.frombuffer((ctypes.c_double * 2)()), np.array([None]), lambda: 0, Hand([])],
)
def test_what_cannot_be_made_again_is_not_stored(hidden):
    with pytest.raises(Opaque):
        Recorder().capture([hidden])


@pytest.mark.parametrize(
    "named", [["os", "_wrap_close"], ["nonmarkov.__main__", "main"], ["nonmarkov.files", "Path"]]
)
def test_a_file_cannot_name_classes_from_elsewhere(named):
    with pytest.raises(ValueError, match="unknown kind"):
        Recorder().restore(Snapshot(["class", *named], []))


def test_fingerprints_tell_apart_what_differs():
    def adding(amount):
        return lambda x: x + amount

    differing = [
        *(1, 1.0, True, "1", [1], (1,), {1}, [[1], 2], [[1, 2]], {"a": 1}, {"a": 2}),
        *(np.zeros(2), np.zeros((2, 1)), np.zeros(2, int), np.ones(2), np.sin, np.cos),
        *(adding(1), adding(2), lambda x: x + 1, lambda x: x + 2, Hand([1]), Hand([2])),
        *(np.random.default_rng(1), np.random.default_rng(2), Suit.RED, Suit.BLACK),
    ]
    assert len(set(map(fingerprint, differing))) == len(differing)
    assert fingerprint(adding(1)) == fingerprint(adding(1))


def test_a_mapped_file_counts_by_its_part_and_its_time(tmp_path):
    np.save(file := tmp_path / "data.npy", np.arange(4))
    first, again = (np.load(file, mmap_mode="r") for _ in range(2))
    before = fingerprint(first)
    assert before == fingerprint(again)
    assert fingerprint(first[:2]) != fingerprint(first[2:])
    os.utime(file, (1, 1))
    assert before != fingerprint(first)


def test_a_fingerprint_is_the_same_in_every_process():
    script = (
        "import nonmarkov as nm; from nonmarkov.saving.fingerprints import fingerprint\n"
        "print(fingerprint([nm.load('tiger'), set('abcdef'), lambda x: x in {'a', 'b', 'c'}]))"
    )
    printed = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(printed) == 1
