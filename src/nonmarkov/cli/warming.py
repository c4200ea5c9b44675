"""Shortens a first run. Numba compiles on one core, so a second process takes the later loops."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from numba.core import event

from nonmarkov.processes.model import Model

# What follows the search of a POMDP. The histories of so small a maze end, so it needs no planner.
_LATER_WORK = "import nonmarkov as nm; nm.learn('t-maze:1', steps=1); nm.check('t-maze:1')"


@contextmanager
def compiling_ahead(process: object) -> Iterator[None]:
    """Starts nothing unless a loop is missing from the cache, which both then fill."""
    with ExitStack() as stack:
        if isinstance(process, Model) and not process.is_mdp and (os.cpu_count() or 1) > 1:
            stack.enter_context(event.install_listener("numba:compile", _Starter(stack)))
        yield


class _Starter(event.Listener):  # type: ignore[misc]
    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._has_started = stack, False

    def on_start(self, started: Any) -> None:
        if not self._has_started:
            self._has_started, nowhere = True, subprocess.DEVNULL
            command = [sys.executable, "-P", "-c", _LATER_WORK]
            with suppress(OSError):  # Then this process compiles it all.
                helper = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere)
                self._stack.enter_context(helper)
                self._stack.callback(helper.kill)

    def on_end(self, ended: Any) -> None:
        pass
