"""Renumbers a log's values as another process numbers them, so that its agent can read the log."""

from dataclasses import fields, replace
from typing import Any

import numpy as np

from nonmarkov.errors import InputError
from nonmarkov.experience.candidates import field_names
from nonmarkov.processes.log import Log
from nonmarkov.processes.process import Interface
from nonmarkov.processes.sampler import UNOBSERVED
from nonmarkov.processes.spaces import Finite, Group, Space


class _OpensUnobserved(Log):
    @property
    def observes_start(self) -> bool:
        return False


def in_spaces(log: Log, interface: Interface) -> Log:
    """Columns match by name where both have names, and values by their labels."""
    seen, done = interface.observations, interface.actions
    if (seen, done) == (log.observations, log.actions) and interface.observes_start:
        return log
    last, shown = log.last_seen, np.ones(log.n_steps, np.bool_)
    if not interface.observes_start:
        shown[log.offsets[:-1]] = False
        first, *others = log.observations.fields
        if others or any(first.assemble(iter(each)) is not None for each in log.seen[~shown]):
            raise InputError("the agent starts with no observation, and the log's episodes do not")
        log = _OpensUnobserved(**{each.name: getattr(log, each.name) for each in fields(log)})
    known = _renumbered("obs", log.seen[shown], log.observations, seen)
    sights = np.full((log.n_steps, known.shape[1]), UNOBSERVED, known.dtype)
    sights[shown] = known
    return replace(
        log,
        observations=seen,
        actions=done,
        seen=sights,
        taken=_renumbered("action", log.taken, log.actions, done),
        last_seen=None if last is None else _renumbered("obs", last, log.observations, seen),
    )


def _renumbered(what: str, numbers: Any, own: Space, wanted: Space) -> Any:
    names, wanted_names = field_names(own, what), field_names(wanted, what)
    if all(isinstance(space, Group) and space.keys for space in (own, wanted)):
        if missing := [name for name in wanted_names if name not in names]:
            raise InputError(f"the agent needs {missing[0]}, which the log does not have")
        places = [names.index(name) for name in wanted_names]
    elif len(names) != len(wanted_names):
        raise InputError(
            f"the agent's {what} has {len(wanted_names)} fields, the log's {len(names)}"
        )
    else:
        places = list(range(len(names)))
    found = np.zeros((len(numbers), len(places)), np.int64 if wanted.is_finite else np.float64)
    for at, (place, field) in enumerate(zip(places, wanted.fields, strict=True)):
        given = own.fields[place]
        distinct, inverse = np.unique(numbers[:, place], return_inverse=True)
        values = distinct.tolist()
        if isinstance(given, Finite):
            values = [_label(given, int(index), field) for index in values]
        try:
            found[:, at] = np.array([field.flatten(value)[0] for value in values])[inverse]
        except InputError as error:
            raise InputError(f"the agent does not know the log's {names[place]}: {error}") from None
    return found


def _label(given: Finite, index: int, wanted: Space) -> Any:
    """By name if the agent knows that name, and otherwise by value."""
    name = given.name(index)
    return name if name in (getattr(wanted, "names", None) or ()) else given.value(index)
