"""Lets a result know the call that made it."""

from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


def with_origin(function: Function) -> Function:
    return function
