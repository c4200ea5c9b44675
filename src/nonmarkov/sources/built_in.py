"""Built-in problems by name: `tiger`, `t-maze:50`, `random-mdp:states=100,seed=3`."""

import ast
import inspect
from typing import Any

from nonmarkov.errors import InputError, suggestion
from nonmarkov.problems import BUILT_IN
from nonmarkov.processes.process import Process


def built_in(source: str, gamma: float | None) -> Process | None:
    """None if no built-in problem has that name."""
    name, _, settings = source.partition(":")
    build = BUILT_IN.get(name.casefold().replace("_", "-"))
    if build is None:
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
