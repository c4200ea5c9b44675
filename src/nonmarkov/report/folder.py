"""The folder that `--out` names. No result in it is overwritten, but by its own run's resuming.

One run holds the folder at a time, through the lock of its checkpoint.
"""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from nonmarkov.discovery.policy_graph import policy_graph
from nonmarkov.errors import InputError
from nonmarkov.files import atomic_write, remove_drafts
from nonmarkov.processes.log import Log
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.report.data import as_json
from nonmarkov.saving.checkpoint import FILE_NAME, Checkpoint
from nonmarkov.saving.snapshots import Snapshot

_WORK = "work"
_CHECKPOINT_FILES = (FILE_NAME, f"{FILE_NAME}-journal")
_FILES = (
    *("result.json", "report.html", "agent.npz", "agent.pg", "learned.pg"),
    *("states.csv", "annotated.csv", "annotated.parquet"),
)

log = logging.getLogger("nonmarkov")


class Folder:
    def __init__(self, path: Path, checkpoint: Checkpoint) -> None:
        self.path, self._checkpoint = path, checkpoint
        self.work = checkpoint.within(_WORK)

    @property
    def is_finished(self) -> bool:
        return self._checkpoint.note("is finished") is True and (self.path / "result.json").exists()

    def write(self, process: Process, result: Any, is_finished: bool) -> None:
        self._checkpoint.write("is finished", Snapshot(False, []))
        for name in _FILES:  # what Ctrl-C or a kill left, starting with the sign that all is there
            (self.path / name).unlink(missing_ok=True)
        remove_drafts(self.path)
        _write_result(self.path, process, result)
        if is_finished:
            self._checkpoint.write("is finished", Snapshot(True, []), dropping=_WORK)


@contextmanager
def held_folder(path: Path, resume: bool, identity: dict[str, Any]) -> Iterator[Folder]:
    """Refuses a folder with other files, and one whose run differs in anything of `identity`."""
    if not os.path.exists(path / FILE_NAME):
        _prepare(path)
    with Checkpoint(path / FILE_NAME) as checkpoint:
        if not (resume or checkpoint.is_empty):
            raise InputError(
                f"{path} is not empty: it holds a run; add --resume, or name a new or empty folder"
            )
        if checkpoint.is_empty:
            _prepare(path)
        checkpoint.claim(identity)
        yield Folder(path, checkpoint)


def _prepare(folder: Path) -> None:
    """Fails before the work, not after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(each.name not in _CHECKPOINT_FILES for each in folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new or empty folder")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to the folder {folder}: {error.strerror}") from None


def _write_result(folder: Path, process: Process, result: Any) -> None:
    """`result.json` comes last, so a folder that has it is complete."""
    if (agent := getattr(result, "agent", None)) is not None:
        agent.save(folder / "agent.npz")
    try:
        _write_graphs(folder, process, result)
        _write_page(folder, result)
        if isinstance(process, Log):
            from nonmarkov.report.offline_files import write_tables

            write_tables(folder, result)
    finally:
        write_text(folder / "result.json", as_json(result) + "\n")


def _write_graphs(folder: Path, process: Process, result: Any) -> None:
    if isinstance(process, Model) and not process.is_mdp:
        for name, field in (("agent", "agent"), ("learned", "learned_agent")):
            agent = getattr(result, field, None)
            if agent is not None and (graph := policy_graph(process, agent)) is not None:
                write_text(folder / f"{name}.pg", graph.text())


def _write_page(folder: Path, result: Any) -> None:
    try:
        result.report(folder / "report.html")
    except Exception as error:  # The page is a view. The run is not lost over it.
        log.warning("report.html could not be drawn: %r", error)


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
