"""Reads a Minari dataset that is on this machine. Nothing is downloaded."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.processes.gym_spaces import from_gymnasium
from nonmarkov.processes.log import Log
from nonmarkov.processes.spaces import Finite, Group, Space
from nonmarkov.sources.logs import minari_folder
from nonmarkov.sources.logs.options import LogOptions
from nonmarkov.sources.logs.sheet import require_size


def read_minari(source: Any, options: LogOptions) -> Log:
    options.refuse("a Minari dataset says itself what its parts are")
    dataset = _opened(source) if isinstance(source, str | os.PathLike) else source
    name = str(dataset.id)
    sights, moves = from_gymnasium(dataset.observation_space), from_gymnasium(dataset.action_space)
    require_size(name, int(dataset.total_steps), len(sights.fields) + len(moves.fields))
    episodes = [
        _columns(name, episode, sights, moves)
        for episode in dataset.iterate_episodes()
        if len(episode.rewards)
    ]
    if not episodes:
        raise InputError(f"{name} has no steps")
    *columns, last = map(np.concatenate, zip(*episodes, strict=True))
    try:
        log = Log.from_arrays(
            *columns,
            last_observations=last,
            observation_space=sights,
            action_space=moves,
            name=name,
        )
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    summary = f"Read {log.n_steps:,} steps in {log.n_episodes:,} episodes of a Minari dataset."
    return replace(log, notes=(summary,))


def _opened(source: Any) -> Any:
    try:
        from minari import MinariDataset

        return MinariDataset(minari_folder(source))
    except ImportError as error:
        raise InputError(
            f"{source} is a Minari dataset: pip install 'nonmarkov[minari]' ({error})"
        ) from None
    except (OSError, ValueError, LookupError, AssertionError) as error:
        raise InputError(f"cannot read {source} as a Minari dataset: {error!r}") from None


def _columns(name: str, episode: Any, sights: Space, moves: Space) -> tuple[Any, ...]:
    steps, seen = len(episode.rewards), _rows(sights, episode.observations)
    if len(seen) != steps + 1:
        raise InputError(
            f"{name}, episode {episode.id}: {len(seen):,} observations for {steps:,} steps"
        )
    ends, cuts = np.array(episode.terminations, bool), np.array(episode.truncations, bool)
    cuts[-1] |= not ends[-1]
    if (early := np.flatnonzero((ends | cuts)[:-1])).size:
        raise InputError(
            f"{name}, episode {episode.id}: it goes on after its end at step {early[0]}"
        )
    return seen[:-1], _rows(moves, episode.actions), episode.rewards, ends, cuts, seen[-1:]


def _rows(space: Space, values: Any) -> Any:
    """[step, field], from Minari's tuples and dictionaries of arrays."""
    if isinstance(space, Group):
        parts = [values[key] for key in space.keys] if space.keys else values
        return np.hstack([_rows(*pair) for pair in zip(space.parts, parts, strict=True)])
    return np.reshape(values, (len(values), 1 if isinstance(space, Finite) else -1))
