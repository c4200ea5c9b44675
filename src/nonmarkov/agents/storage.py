"""An agent's file: a NumPy archive with a JSON header. Nothing in it is pickled."""

import json
import math
import os
import zipfile
import zlib
from dataclasses import fields
from typing import Any

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.agents.agent import Agent
from nonmarkov.agents.digit_agent import DigitAgent
from nonmarkov.agents.shared_agent import SharedAgent
from nonmarkov.agents.tree_agent import TreeAgent
from nonmarkov.errors import InputError
from nonmarkov.files import atomic_write
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Array, Finite, Group, Interval, Space
from nonmarkov.states import Automaton, Spec, Table, as_map
from nonmarkov.states.functions import BoundMachine
from nonmarkov.states.maps import BoundMap, OpenMap

FORMAT = "nonmarkov-agent"
VERSION = 1
MOST_BYTES = 8 * 2**30

_SPACES: dict[str, type] = {kind.__name__: kind for kind in (Finite, Interval, Array, Group)}
_IN_DIGITS: dict[str, type[DigitAgent]] = {kind.mode: kind for kind in (TreeAgent, SharedAgent)}


def save_agent(agent: Agent, path: str | os.PathLike[str]) -> None:
    interface = agent.state.interface
    state, arrays = _describe_map(agent.state)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "observations": _describe_space(interface.observations),
        "actions": _describe_space(interface.actions),
        "observes_start": interface.observes_start,
        "shows_rewards": interface.shows_rewards,
        "state": state,
    }
    if isinstance(agent, DigitAgent):
        header["digits"] = {
            "mode": agent.mode,
            "base": agent.code.base,
            "precision": agent.code.precision,
        }
        arrays |= agent.arrays()
    else:
        arrays["q"] = agent.q
    text = np.frombuffer(json.dumps(header, default=_plain).encode(), dtype=np.uint8)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, header=text, **arrays)


def load_agent(path: str | os.PathLike[str], state: Any = None) -> Agent:
    try:
        arrays = _read_arrays(path)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != FORMAT:
            raise ValueError("another format")
        if header["version"] > VERSION:
            raise InputError(
                f"it has format version {header['version']}, and this release reads up to "
                f"{VERSION}; upgrade nonmarkov"
            )
        interface = Interface(
            _restore_space(header["observations"]),
            _restore_space(header["actions"]),
            bool(header["observes_start"]),
            bool(header["shows_rewards"]),
        )
        bound = _restore_map(header["state"], arrays, interface, state)
        if (digits := header.get("digits")) is None:
            return Agent(bound, arrays["q"])
        code = Positional(interface.actions, digits["base"], digits["precision"])
        return _IN_DIGITS[digits["mode"]].from_arrays(bound, code, arrays)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a saved agent ({error!r})") from None


_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


def _read_arrays(path: str | os.PathLike[str]) -> dict[str, Any]:
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
            raise InputError(f"it unpacks to more than {MOST_BYTES >> 30} GB")
    with np.load(path, allow_pickle=False) as stored:
        return dict(stored)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(
        f"the state {value!r} cannot be saved; use numbers, text, None and tuples of those"
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _describe_space(space: Any) -> Any:
    if isinstance(space, Space):
        settings = {part.name: getattr(space, part.name) for part in fields(space)}  # type: ignore[arg-type]
        return {"kind": type(space).__name__} | {
            name: _describe_space(value) for name, value in settings.items()
        }
    return list(map(_describe_space, space)) if isinstance(space, tuple) else space


def _restore_space(stored: Any) -> Any:
    if isinstance(stored, list):
        return tuple(map(_restore_space, stored))
    if not isinstance(stored, dict):
        return stored
    space = _SPACES[stored.pop("kind")](**{k: _restore_space(v) for k, v in stored.items()})
    match space:
        case Finite(int(count), int(), names) if count > 0 and len(names or ()) in (0, count):
            return space
        case Array(elements, shape, dtype) if len(elements) == math.prod(shape):
            if np.dtype(dtype).kind in "biuf":
                return space
        case Interval() | Group():
            return space
    raise ValueError("an impossible space")


def _describe_map(bound: BoundMap) -> tuple[dict[str, Any], dict[str, Any]]:
    source = bound.source
    if isinstance(bound, BoundMachine):
        return {"kind": "function", "labels": [bound.label(s) for s in range(bound.size)]}, {}
    if isinstance(source, Spec):
        keys = {"keys": bound.keys} if isinstance(bound, OpenMap) else {}
        return {"kind": "spec", "text": source.text}, keys
    if isinstance(source, Table):
        return {"kind": "table"}, {"labels": source.labels}
    if isinstance(source, Automaton):
        return {"kind": "automaton"}, {name: getattr(source, name) for name in _AUTOMATON}
    raise InputError(f"a map of the class {type(source).__name__} cannot be saved")


_AUTOMATON = ("transitions", "labels", "start")


def _restore_map(
    stored: dict[str, Any], arrays: dict[str, Any], interface: Interface, given: Any
) -> BoundMap:
    match stored["kind"]:
        case "function":
            bound = None if given is None else as_map(given).bind(interface)
            if not isinstance(bound, BoundMachine):
                raise InputError("its state map is a Python function: pass it again as state=")
            return bound.with_labels(list(_tuples(stored["labels"])))
        case "spec":
            bound = Spec(stored["text"]).bind(interface)
            if not isinstance(bound, OpenMap):
                return bound
            keys = arrays["keys"].astype(np.float64)
            if keys.shape[1:] != bound.keys.shape[1:] or len(np.unique(keys, axis=0)) < len(keys):
                raise ValueError("states that do not fit the spec")
            return bound.knowing(keys)
        case "table":
            return Table(arrays["labels"]).bind(interface)
        case "automaton":
            return Automaton(*(arrays[name] for name in _AUTOMATON)).bind(interface)
    raise ValueError("an unknown kind of state map")
