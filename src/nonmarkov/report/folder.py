"""The folder that `--out` names. It must be new or empty, so that no result is overwritten."""

import tempfile
from pathlib import Path
from typing import Any

from nonmarkov.discovery.policy_graph import policy_graph
from nonmarkov.errors import InputError
from nonmarkov.files import atomic_write
from nonmarkov.processes.model import Model
from nonmarkov.processes.process import Process
from nonmarkov.report.data import as_json


def prepare_folder(folder: Path) -> None:
    """Fails before the work, not after it."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new or empty folder")
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"cannot write to the folder {folder}: {error.strerror}") from None


def write_result(folder: Path, process: Process, result: Any) -> None:
    """`result.json` comes last, so a folder that has it is complete."""
    if (agent := getattr(result, "agent", None)) is not None:
        agent.save(folder / "agent.npz")
    if isinstance(process, Model) and not process.is_mdp:
        for name, each in (("agent", agent), ("learned", getattr(result, "learned_agent", None))):
            if each is not None and (graph := policy_graph(process, each)) is not None:
                write_text(folder / f"{name}.pg", graph.text())
    write_text(folder / "result.json", as_json(result) + "\n")


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())
