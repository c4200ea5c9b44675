"""An agent's file: a NumPy archive with a JSON header. Nothing in it is pickled."""

import json
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from nonmarkov.actions.codes import Positional
from nonmarkov.agents.agent import Agent
from nonmarkov.agents.archive import open_arrays
from nonmarkov.agents.digit_agent import DigitAgent, spelling_for
from nonmarkov.agents.shared_agent import SharedAgent
from nonmarkov.agents.stored_spaces import describe_space, restore_space, tuples
from nonmarkov.agents.tree_agent import TreeAgent
from nonmarkov.errors import InputError, shortened, whole_number
from nonmarkov.files import atomic_write
from nonmarkov.processes.column_spaces import Listed
from nonmarkov.processes.process import Interface
from nonmarkov.states import Automaton, Spec, Table, as_map, parse
from nonmarkov.states.functions import BoundMachine
from nonmarkov.states.maps import BoundMap, OpenMap
from nonmarkov.states.specs import BoundSpec

FORMAT = "nonmarkov-agent"
VERSION = 2
"""Version 2 only adds optional arrays, so a file of version 1 is read the same way."""
_MOST_STATES = _MOST_LISTED_ACTIONS = 300_000_000
"""No table that can be learned has more."""

_IN_DIGITS: dict[str, type[DigitAgent]] = {kind.mode: kind for kind in (TreeAgent, SharedAgent)}


def save_agent(agent: Agent, path: str | os.PathLike[str]) -> None:
    interface = agent.state.interface
    state, arrays = _describe_map(agent.state)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "observations": describe_space(interface.observations),
        "actions": describe_space(interface.actions),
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
        if agent.unknown.any():
            arrays["unknown"] = agent.unknown
    text = np.frombuffer(json.dumps(header, default=_plain).encode(), dtype=np.uint8)
    with atomic_write(path) as file:
        np.savez(file, allow_pickle=False, header=text, **arrays)


def load_agent(path: str | os.PathLike[str], state: Any = None) -> Agent:
    with refusing_damage(path), open_arrays(path) as arrays:
        return restore_agent(json.loads(arrays["header"].tobytes()), arrays, state)


@contextmanager
def refusing_damage(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turns whatever a bad file causes into an `InputError` that names it."""
    try:
        with np.errstate(over="raise", invalid="raise"):
            yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        cause = shortened(f"{type(error).__name__}: {error}")
        raise InputError(f"{path} is damaged, or is not a saved agent ({cause!r})") from None


_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    MemoryError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def restore_agent(header: Any, arrays: Mapping[str, Any], state: Any) -> Agent:
    if header["format"] != FORMAT:
        raise ValueError("another format")
    if (version := whole_number("the format version", header["version"])) > VERSION:
        raise InputError(
            f"it has format version {version}, and this release reads up to {VERSION}; "
            "upgrade nonmarkov"
        )
    interface = Interface(
        restore_space(header["observations"]),
        restore_space(header["actions"]),
        bool(header["observes_start"]),
        bool(header["shows_rewards"]),
    )
    bound = _restore_map(header["state"], arrays, interface, state)
    whole_number("the number of states", bound.size, least=0, most=_MOST_STATES)
    if (digits := header.get("digits")) is None:
        whole_number("the number of actions", interface.actions.size, most=_MOST_LISTED_ACTIONS)
        return Agent(bound, arrays["q"], arrays.get("unknown"))
    if any(isinstance(field, Listed) for field in interface.actions.fields):
        raise ValueError("a log's actions in digits")
    code = Positional(interface.actions, digits["base"], digits["precision"])
    spelling_for(code)  # refuses fields that are too wide
    return _IN_DIGITS[digits["mode"]].from_arrays(bound, code, dict(arrays))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    raise InputError(
        f"the state {value!r} cannot be saved; use numbers, text, None and tuples of those"
    )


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
    stored: dict[str, Any], arrays: Mapping[str, Any], interface: Interface, given: Any
) -> BoundMap:
    match stored["kind"]:
        case "function":
            bound = None if given is None else as_map(given).bind(interface)
            if not isinstance(bound, BoundMachine):
                raise InputError("its state map is a Python function: pass it again as state=")
            labels = list(tuples(stored["labels"]))
            if len(set(labels)) < len(labels):
                raise ValueError("a state is listed twice")
            return bound.with_labels(labels)
        case "spec":
            bound = parse(stored["text"]).bind(interface)
            if not isinstance(bound, BoundSpec):
                return bound
            keys = np.ascontiguousarray(arrays["keys"], np.float64)
            if not bound.could_know(keys):
                raise ValueError("states that do not fit the spec")
            return bound.knowing(keys)
        case "table":
            return Table(arrays["labels"]).bind(interface)
        case "automaton":
            return Automaton(*(arrays[name] for name in _AUTOMATON)).bind(interface)
    raise ValueError("an unknown kind of state map")
