"""Turns a log into the `Batch` that the test and the search read, and sets episodes aside."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nonmarkov.arrays import Ints
from nonmarkov.errors import InputError
from nonmarkov.experience.batch import OPENING, UNSEEN, Batch, Rows
from nonmarkov.experience.lab import MOST_ACTIONS
from nonmarkov.offline.endings import with_real_ends
from nonmarkov.processes.log import OPEN_ENDS_NOTE, Log
from nonmarkov.processes.sampler import MOST_SYMBOLS, TERMINATED, TRUNCATED
from nonmarkov.processes.spaces import Finite

LEARNING_SHARE = 0.6
FEWEST_STEPS = 4
_FEWEST_TO_SPARE_ONE = 10


@dataclass(frozen=True, eq=False)
class Episodes:
    """A log's episodes in a mixed order. The first ones teach, and the others judge."""

    batch: Batch
    notes: tuple[str, ...] = ()

    @staticmethod
    def of(log: Log, steps: int | None = None) -> "Episodes":
        """The order depends on the log alone, so no choice of seed can shop for a good split."""
        if min(log.n_steps, steps or log.n_steps) < FEWEST_STEPS:
            raise InputError(f"at least {FEWEST_STEPS} steps of a log are needed")
        order = np.random.default_rng(0).permutation(log.n_episodes - _breaks_off(log))
        batch, notes = batch_of(log, order), tuple[str, ...]()
        if OPEN_ENDS_NOTE in log.notes or (log.last_seen is None and log.read_table is None):
            batch, notes = with_real_ends(batch)
        own = tuple(note for note in log.notes if note != OPEN_ENDS_NOTE)  # Results say more.
        return Episodes(batch.first(steps or len(batch)), own + notes)

    @cached_property
    def learning(self) -> Batch:
        return self.batch.first(int(LEARNING_SHARE * len(self.batch)))

    @property
    def held_out(self) -> slice:
        """Of the batch's steps."""
        return slice(len(self.learning), len(self.batch))


def _breaks_off(log: Log) -> bool:
    """Whether the recording stopped within the last episode, whose return would then mislead."""
    lengths, is_cut = np.diff(log.offsets), ~log.terminated[log.offsets[1:] - 1]
    if log.n_episodes < _FEWEST_TO_SPARE_ONE or not is_cut[-1] or lengths[-1] > log.n_steps / 10:
        return False
    return bool((lengths[:-1][is_cut[:-1]] > lengths[-1]).all())


def batch_of(log: Log, order: Ints | None = None) -> Batch:
    """The episodes `order`, or all as they were logged."""
    _require_few_actions(log)
    order = np.arange(log.n_episodes) if order is None else order
    firsts, sizes = log.offsets[order], np.diff(log.offsets)[order] + 1
    lasts = np.cumsum(sizes) - 1
    starts = lasts - sizes + 1
    steps = np.arange(lasts[-1] + 1) + np.repeat(firsts - starts, sizes)
    done = steps - 1  # A row has the action and the reward of the step before.
    steps[lasts] -= 1
    actions = np.ravel_multi_index(tuple(log.taken.T), log.actions.sizes)[done]
    rewards, seen = log.rewards[done].astype(np.float64, copy=False), log.seen[steps]
    del done
    actions[starts], rewards[starts] = OPENING, 0.0
    if log.last_seen is not None:
        seen[lasts] = log.last_seen[order]
    status = np.zeros(len(steps), np.int8)
    cut = UNSEEN if log.last_seen is None else TRUNCATED
    status[lasts] = np.where(log.terminated[steps[lasts]], TERMINATED, cut)
    space, symbols = log.observations, np.zeros(len(steps), np.int64)
    if isinstance(space, Finite):
        symbols, seen = seen[:, 0].astype(np.int64, copy=False), seen[:, :0]
    elif space.fields and space.is_finite and space.size <= MOST_SYMBOLS:
        for size, column in zip(space.sizes, seen.T, strict=True):
            symbols = symbols * size + column
    fields, barred = np.ascontiguousarray(seen, np.float64), np.zeros((len(steps), 0), np.bool_)
    return Batch(log.interface, Rows(actions, rewards, symbols, fields, status, barred))


def _require_few_actions(log: Log) -> None:
    if not log.actions.is_finite:
        raise InputError(f"{log.name} has continuous actions; round them to a few levels first")
    if log.actions.size > MOST_ACTIONS:
        raise InputError(
            f"{log.name} has {log.actions.size:,} actions; a log may have {MOST_ACTIONS:,}, so "
            "group them first"
        )
