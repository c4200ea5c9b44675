"""Runs that keep a checkpoint, and go on from it to exactly the result of an unbroken run.

A snapshot holds all that the runs can reach, an environment's own variables included. It is used
only if the first steps come out as they did, and leave the same objects behind. Python code may
hide state where no snapshot sees it, so some steps after the snapshot are checked too. Without a
usable snapshot the steps are taken again, and checked.
"""

import logging
import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.learning.run import Team
from nonmarkov.saving.checkpoint import Checkpoint
from nonmarkov.saving.fingerprints import fingerprint
from nonmarkov.saving.objects import Opaque
from nonmarkov.saving.snapshots import Recorder, Snapshot

SHORTEST_PERIOD = 1.0
WORK_A_SAVE = 100
"""Learning goes on for this many times as long as the last save took."""
_SECONDS_AN_OBJECT = 1e-5
"""A guess at what a save takes, before there has been one."""
_BRIEF_SAVE = 0.1
_CHECKED_STEPS = 128
_RECORD = "runs"

log = logging.getLogger("nonmarkov")


def run_all(
    team: Team, checkpoint: Checkpoint | None, is_portable: Callable[[], bool] = lambda: True
) -> None:
    """`is_portable` tells whether the runs' arrays would mean the same in another process."""
    if not team.runs:
        return
    with team.showing_progress():
        if checkpoint is None:
            team.advance()
        else:
            _Resumable(team, checkpoint, is_portable).run()


class _Resumable:
    def __init__(self, team: Team, checkpoint: Checkpoint, is_portable: Callable[[], bool]) -> None:
        self._team, self._checkpoint, self._is_portable = team, checkpoint, is_portable
        team.take(_CHECKED_STEPS)
        self._first_mark = self._mark()
        # Python code may draw from the generators that the whole process shares.
        shared = (vars(random)["_inst"], vars(np.random.mtrand)["_rand"]) * team.runs_as_python
        self._root = (team.runs, shared)
        self._recorder: Recorder | None = None
        try:
            self._recorder = Recorder(self._root, [each for r in team.runs for each in r.fixed])
        except Opaque as error:
            log.info("A checkpoint cannot hold %s, so resuming takes the steps again.", error)
        kinds = [type(each).__name__ for each in self._recorder.known] if self._recorder else []
        self._opening = fingerprint((team.users_code, " ".join(kinds)), with_random=False)

    def run(self) -> None:
        team, idle = self._team, 0.0
        cost = _SECONDS_AN_OBJECT * len(self._recorder.known) if self._recorder else 0.0
        if (record := self._checkpoint.read(_RECORD)) is not None:
            self._resume(record)
        elif team.is_done:
            self._save()
        while not team.is_done:
            due = time.monotonic() + max(SHORTEST_PERIOD, WORK_A_SAVE * (cost + idle))
            idle = team.advance(lambda due=due: time.monotonic() >= due)  # type: ignore[misc]
            if cost < _BRIEF_SAVE or time.monotonic() >= due:
                cost = self._save()

    def _mark(self) -> list[Any]:
        """The run that is under way, its steps, and numbers that depend on all of them."""
        run = self._team.runs[place := self._team.place]
        return [place, run.steps, run.trace]

    def _save(self) -> float:
        """Returns the seconds that it cost."""
        began, (tree, chunks) = time.monotonic(), Snapshot(None, [])
        if self._recorder is not None and self._is_portable():
            try:
                tree, chunks = self._recorder.capture(self._root)
            except Opaque as error:
                log.info("A checkpoint cannot hold %s, so resuming takes the steps again.", error)
                self._recorder = None
        if self._team.runs_as_python:
            chunks, paused = list(map(bytes, chunks)), time.monotonic()
            self._team.take(_CHECKED_STEPS)
            began += time.monotonic() - paused
        marks = [self._first_mark, self._mark()]
        record = {"opening": self._opening, "marks": marks, "state": tree}
        self._checkpoint.write(_RECORD, Snapshot(record, chunks))
        return time.monotonic() - began

    def _resume(self, record: Snapshot) -> None:
        first_mark, last_mark = record.tree["marks"]
        self._require(first_mark)
        is_same = record.tree["opening"] == self._opening
        if not is_same and not self._team.runs_as_python:
            raise InputError(f"{self._checkpoint.path} is from another run, of another simulator")
        if is_same and self._recorder is not None and record.tree["state"] is not None:
            self._recorder.restore(Snapshot(record.tree["state"], record.chunks))
        else:
            log.info("Taking the steps again, up to the checkpoint.")
        if self._team.runs_as_python:
            self._team.reach(*last_mark[:2])
            self._require(last_mark)

    def _require(self, mark: list[Any]) -> None:
        *position, trace = self._mark()
        is_same = position == mark[:2] and len(trace) == len(mark[2])
        if not (is_same and np.allclose(trace, mark[2], rtol=1e-9, atol=0, equal_nan=True)):
            raise InputError(
                f"cannot resume from {self._checkpoint.path}: by step {mark[1]:,}, "
                f"{self._team.name} does not repeat what it did. It or the state map has changed, "
                "or draws random numbers that do not come from the seed"
            )
