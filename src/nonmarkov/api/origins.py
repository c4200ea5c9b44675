"""Lets a result know the call that made it.

The call is kept as text, so a result holds on to none of the caller's arguments.
"""

import math
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import replace
from functools import wraps
from inspect import BoundArguments, signature
from typing import Any, TypeVar, cast

from nonmarkov.errors import InputError, Interrupted
from nonmarkov.progress import Deadline, countdown
from nonmarkov.results import Origin, Result

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_ITEMS_WRITTEN = 32
_MOST_ENTRIES_KEPT = 200_000
_REMEMBERING = ("solve", "discover")
_is_inside = ContextVar("is_inside", default=False)
_command: ContextVar[Sequence[str] | None] = ContextVar("command", default=None)


@contextmanager
def command_line(words: Sequence[str]) -> Iterator[None]:
    """Calls made within show a countdown, and their results give this command as their origin."""
    token = _command.set(words)
    try:
        yield
    finally:
        _command.reset(token)


def with_origin(function: Function) -> Function:
    """For a function whose first argument is a source. Only the outermost call is recorded."""
    parameters = signature(function)

    @wraps(function)
    def recording(*positional: Any, **named: Any) -> Any:
        from nonmarkov.processes.environment import sole_use

        if _is_inside.get():
            return function(*positional, **named)
        try:
            given = parameters.bind(*positional, **named)
        except TypeError as error:
            raise TypeError(f"{function.__name__}(): {error}") from None
        token = _is_inside.set(True)
        try:
            # A bad budget is refused before loading, which may step an environment.
            is_timed = "seconds" in parameters.parameters
            deadline = Deadline(given.arguments.get("seconds")) if is_timed else None
            origin = _origin(function.__name__, given)
            shown = countdown(deadline) if origin.command else nullcontext()
            try:
                with sole_use(given.args[0]), shown:
                    return _marked(function(*given.args, **given.kwargs), origin)
            except (Interrupted, InputError) as stop:
                _marked(stop.result, replace(origin, was_stopped=True))
                raise
        finally:
            _is_inside.reset(token)

    return cast("Function", recording)


def _origin(name: str, given: BoundArguments) -> Origin:
    """Also puts the loaded process in the place of its source, as only that has the labels."""
    from nonmarkov.api.arguments import step_budget
    from nonmarkov.processes.model import Model
    from nonmarkov.sources.load import load_within

    arguments = given.arguments
    first = next(iter(arguments))
    written = {key: _literal(value) for key, value in arguments.items()}
    written.pop("checkpoint", None)  # A second run would only read the first one's work.
    words = [
        (text or key) if key == first else f"{key}={text or key}"
        for key, text in written.items()
        if text != repr(given.signature.parameters[key].default)
    ]
    steps, gamma = step_budget(arguments.get("steps")), arguments.pop("gamma", None)
    process = arguments[first] = load_within(steps, arguments[first], gamma)
    origin = Origin(
        process.name,
        process.interface,
        f"nm.{name}({', '.join(words)})",
        tuple(key for key, text in written.items() if text is None),
        " ".join(map(_quoted, command)) if (command := _command.get()) else None,
        is_mdp=isinstance(process, Model) and process.is_mdp,
    )
    if isinstance(process, Model) and (
        name == "learn" or (name in _REMEMBERING and not process.is_mdp)
    ):
        entries = len(process.successors) + (
            process.emissions is not None and process.emissions.nnz
        )
        if entries <= _MOST_ENTRIES_KEPT:
            behaviour = (arguments.get("exploration"), arguments.get("restart"))
            return replace(origin, model=process, behaviour=behaviour)
    return origin


def _marked(result: Any, origin: Origin) -> Any:
    if isinstance(result, Result):
        vars(result)["origin"] = origin  # not a field, so JSON and `replace` leave it out
        _marked(
            getattr(result, "verdict", None),
            replace(origin, call=f"{origin.call}.verdict", model=None),
        )
    return result


def _literal(value: Any) -> str | None:
    """Python that gives the value, if that is short and needs nothing of the caller's."""
    import numpy as np

    from nonmarkov.states import Spec, Table

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike):
        return f"Path({os.fspath(value)!r})"
    if isinstance(value, Spec):
        return repr(value.text)
    if isinstance(value, Table) and len(value.labels) <= _MOST_ITEMS_WRITTEN:
        return f"nm.states.Table({value.labels.tolist()})"
    if type(value) in (tuple, list) and len(value) <= _MOST_ITEMS_WRITTEN:
        return repr(value) if all(map(_is_plain, value)) else None
    return repr(value) if _is_plain(value) else None


def _is_plain(value: Any) -> bool:
    if type(value) is int:
        return value.bit_length() <= 1024
    return type(value) in (str, bool, type(None)) or (type(value) is float and math.isfinite(value))


def _quoted(word: str) -> str:
    """What cannot be shown is written as bytes, so that a copy of the text still runs."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(map(_escaped, os.fsencode(word))) + "'"


def _escaped(byte: int) -> str:
    """No quote is left as it is, so a shell that lacks `$'...'` still reads one harmless word."""
    letter = chr(byte)
    return (
        letter if letter.isascii() and (letter.isalnum() or letter in " ./-_") else f"\\x{byte:02x}"
    )
