"""Built-in problems by name: `tiger`, `t-maze:50`, `random-mdp:states=100,seed=3`."""

import ast
import inspect
import os
import re
from typing import Any, NamedTuple

from nonmarkov.errors import InputError, suggestion
from nonmarkov.problems import BUILT_IN
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process

_WITH_SETTINGS = re.compile(r"[\w-]+:([\w-]+=)?[\d.]+(,.*)?")


class Entry(NamedTuple):
    name: str
    summary: str
    has_tables: bool
    settings: dict[str, Any]
    """With their defaults."""


def catalogue() -> list[Entry]:
    """Each problem is described by its own signature and the first line of its file."""
    entries = []
    for name, build in BUILT_IN.items():
        signature = inspect.signature(build, eval_str=True)
        summary = (inspect.getdoc(inspect.getmodule(build)) or "").partition("\n")[0]
        settings = {key: each.default for key, each in signature.parameters.items()}
        entries.append(Entry(name, summary, signature.return_annotation is Model, settings))
    return entries


def built_in(source: str, gamma: float | None) -> Process | None:
    """None if no built-in problem has that name."""
    name, _, settings = source.partition(":")
    build = BUILT_IN.get(name.casefold().replace("_", "-"))
    if build is None:
        if _WITH_SETTINGS.fullmatch(source) and not os.path.exists(source):
            raise InputError(f"{name!r} is not a built-in problem. {suggestion(name, BUILT_IN)}")
        return None
    known = list(inspect.signature(build).parameters)
    chosen: dict[str, Any] = {}
    for position, setting in enumerate(filter(None, settings.split(","))):
        key, _, text = setting.rpartition("=")
        key = key.strip().replace("-", "_") or known[min(position, len(known) - 1)]
        if key not in known:
            raise InputError(f"{name} has no setting {key!r}. {suggestion(key, known)}")
        if key in chosen:
            raise InputError(f"{source} sets {key} twice")
        try:
            chosen[key] = ast.literal_eval(text.strip())
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            raise InputError(f"{name}: {key} must be a number, not {text!r}") from None
    return build(**chosen | ({} if gamma is None else {"gamma": gamma}))
