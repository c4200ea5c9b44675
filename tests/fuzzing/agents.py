"""Saved agents: the fixtures, with a change to their bytes, their header or their arrays."""

import io
import json
import math
import zipfile
from functools import cache
from pathlib import Path

import numpy as np

import nonmarkov as nm
from nonmarkov.agents.storage import refusing_damage, restore_agent
from nonmarkov.processes.spaces import Finite

from .mutating import garbled, mutated, overwrite
from .specs import spec_text

FIXTURES = Path(__file__).parents[1] / "agents" / "fixtures"
SCALARS = [None, True, False, -1, 0, 1, 2, 3, 300, 0.5, 1e-300, 1e300, math.inf, math.nan, ""]
SCALARS += [2**31, 2**53 + 1, 2**63, -(2**63), 2**64, 10**400, "x", "bool", "int8", "float16", "O"]
SCALARS += ["Finite", "Array", "Group", "Interval", "spec", "table", "automaton", "function"]
SCALARS += ["Range", "Listed", "Columns"]
SCALARS += ["exact", "shared", "obs", [], {}, [[]], [0], [1, 1], ["a", "a"]]
SCALARS += [{"kind": "Group", "parts": [], "keys": None}, {"kind": "Interval", "low": 0, "high": 1}]
NUMBERS = [-1, 0, 1, 2, 3, 5, 255, 0.5, 1e-320, 2**31, 2**32, 1e19, 1e308, -1e308, math.inf]
NUMBERS += [-math.inf, math.nan]
TYPES = ["?", "i1", "u1", ">i4", "u8", "f2", "f4", ">f8", "g"]


def last_two(history):
    return tuple(history.observations[-2:])


@cache
def originals():
    """For each fixture: its bytes, its header, the places in that, and its arrays."""
    found = []
    for path in sorted(FIXTURES.glob("*.npz")):
        with np.load(path) as stored:
            arrays = dict(stored)
        header = json.loads(arrays.pop("header").tobytes())
        found.append((path.read_bytes(), header, list(places(header))[1:], arrays))
    return found


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 3)):
            yield from places(value[key], (*path, key))


def changed(value, path, change):
    """A copy that shares all but the path. `change` gives a list of what takes the place."""
    key, *rest = path
    new = [changed(value[key], rest, change)] if rest else change(value[key])
    if isinstance(value, list):
        return value[:key] + new + value[key + 1 :]
    return {k: v for k, v in value.items() if k != key} | ({key: new[0]} if new else {})


def changed_header(header, paths, rng):
    def change(old):
        kind = rng.randrange(8)
        if kind == 0:
            return [old] * rng.choice((0, 2))
        if kind == 1:
            other = rng.choice(originals())[1]
            return [other[rng.choice(("observations", "actions", "state"))]]
        if kind == 2 and isinstance(old, str):
            return [rng.choice((garbled(old, rng), spec_text(["obs", "action"], rng)))]
        if kind == 2 and isinstance(old, int):
            return [old + rng.choice((-1, 1))]
        return [rng.choice(SCALARS)]

    return changed(header, rng.choice(paths), change)


def changed_array(array, rng):
    kind = rng.randrange(8)
    if kind == 0:
        with np.errstate(all="ignore"):
            return array.astype(rng.choice(TYPES))
    if kind == 1:
        return rng.choice((array.T, array[None], array.ravel(), array.ravel()[:1].sum()))
    if kind == 2:
        return rng.choice(list(rng.choice(originals())[3].values()))
    if kind == 3 and array.ndim:
        part = rng.choice((slice(0), slice(1), slice(1, None), slice(None, None, -1)))
        return rng.choice((array[part], array[..., part], np.concatenate([array, array])))
    array = array.astype(np.float64)
    if array.size:
        array.flat[rng.randrange(array.size)] = rng.choice(NUMBERS)
    return array


def changed_bytes(whole, rng):
    """Most bytes are under a checksum, so aim at the directory and the members' own headers."""
    at = rng.choice((len(whole) - 1 - rng.randrange(250), rng.randrange(190)))
    at = rng.randrange(len(whole)) if rng.random() < 0.2 else at
    if rng.random() < 0.2:
        return whole[:at] + bytes(mutated(whole[at : at + 9], range(256), rng)) + whole[at + 9 :]
    new = rng.choice((rng.randbytes(1), rng.randbytes(2), b"\xff" * 4, b"\0" * 4, b"\x08", b"\x0c"))
    return whole[:at] + new + whole[at + len(new) :]


def repacked(whole, rng):
    """One member is changed near its start, and its checksum is right."""
    packed, method = io.BytesIO(), rng.choice((zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED))
    with zipfile.ZipFile(io.BytesIO(whole)) as old, zipfile.ZipFile(packed, "w", method) as new:
        chosen = rng.choice(old.namelist())
        for name in old.namelist():
            content = old.read(name)
            if name == chosen:
                at, spare = rng.randrange(rng.choice((70, 200))), b"0129(),'\"<>|[{-L\\OSV\n\xff"
                content = content[:at] + bytes([rng.choice(spare)]) + content[at + 1 :]
            new.writestr(name, content)
    return packed.getvalue()


def make(rng):
    whole, header, paths, arrays = rng.choice(originals())
    if (kind := rng.random()) < 0.1:
        return repacked(whole, rng) if kind < 0.02 else changed_bytes(whole, rng)
    if kind < 0.75:
        header = changed_header(header, paths, rng)
    if kind > 0.65 and arrays:
        name = rng.choice(list(arrays))
        arrays = arrays | {name: np.asarray(changed_array(arrays[name], rng))}
    return header, arrays


def value_in(space, rng):
    return space.assemble(
        rng.randrange(field.count) if isinstance(field, Finite) else rng.choice((-1.0, 0.0, 0.7))
        for field in space.fields
    )


def use(given, rng, path):
    if isinstance(given, bytes):
        overwrite(path, given)
        agent = nm.Agent.load(path, last_two)
    else:  # as `load` goes on, once it has read the archive
        with refusing_damage(path):
            agent = restore_agent(*given, last_two)
    interface, seen = agent.state.interface, agent.state.interface.observations
    actions = [agent.reset(value_in(seen, rng) if interface.observes_start else None)]
    mask = None
    if interface.actions.is_finite and interface.actions.size < 100:
        mask = np.arange(interface.actions.size) >= rng.randrange(interface.actions.size)
    actions.append(agent.step(value_in(seen, rng), 1.0, mask))
    try:
        for action in actions:
            interface.actions.flatten(action)
    except nm.InputError as error:
        raise AssertionError("the agent's action is outside its space") from error
    assert repr(agent)
    assert not agent.states or agent.state.name(rng.randrange(agent.states)) is not None
