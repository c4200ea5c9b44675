"""A checkpoint file. A kill at any moment leaves each of its records whole, old or new.

It is an SQLite database, which gives atomic commits and a lock that ends with its process. It is
refused if it is damaged, in use, of another format, from another run, or not this user's own.
A save that fails, as on a full disk, does not end the run.
"""

import copy
import hashlib
import json
import logging
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from nonmarkov.errors import InputError
from nonmarkov.saving.fingerprints import fingerprint, release
from nonmarkov.saving.objects import Opaque
from nonmarkov.saving.signatures import TRUST, is_trusted, signature
from nonmarkov.saving.snapshots import Recorder, Snapshot

FILE_NAME = "checkpoint.db"
VERSION = 1
_APPLICATION = int.from_bytes(b"NMKV")
_IDENTITY = "identity"
_TABLE = "CREATE TABLE chunks (name, place, data, PRIMARY KEY (name, place))"

log = logging.getLogger("nonmarkov")

Value = TypeVar("Value")


class Checkpoint:
    """Holds the file's lock until it is closed. A file that holds nothing by then is removed."""

    def __init__(self, path: Path) -> None:
        self.path, self._prefix = path, ""
        self._claimed = b""
        """Signed with each record, so that none can be moved in from another run."""
        self._unwritten: dict[str, Snapshot] = {}
        self._failures: set[str] = set()
        with self._translating():
            self._db = sqlite3.connect(path.absolute(), timeout=1, isolation_level=None)
        try:
            self._lock()
        except BaseException:
            self._db.close()
            raise

    def _lock(self) -> None:
        with self._transaction():
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            made_by, version, changes = (
                self._db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            )
            schema = self._db.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL").fetchall()
            if changes == 0 and not schema:
                self._db.execute(f"PRAGMA application_id = {_APPLICATION}")
                self._db.execute(f"PRAGMA user_version = {VERSION}")
                self._db.execute(_TABLE)
            elif made_by != _APPLICATION:
                raise self.damaged()
            elif version != VERSION:
                raise InputError(
                    f"{self.path} has format version {version}; this release reads {VERSION}"
                )
            elif schema != [(_TABLE,)]:
                raise self.damaged()
            self._has_records = bool(self._names())

    @contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_CORRUPT")
            if code.startswith("SQLITE_BUSY"):
                raise InputError(f"{self.path} is in use by another run") from None
            if code.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR")):
                raise self.damaged() from None
            raise InputError(f"cannot write {self.path}: {error}") from None
        except UnicodeError:
            raise self.damaged() from None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._translating(), self._db:
            self._db.execute("BEGIN EXCLUSIVE")
            yield

    def damaged(self) -> InputError:
        return InputError(f"{self.path} is damaged, or is not a checkpoint")

    def _names(self) -> list[str]:
        with self._translating():
            return [str(row[0]) for row in self._db.execute("SELECT DISTINCT name FROM chunks")]

    @property
    def is_empty(self) -> bool:
        return not self._names()

    def within(self, name: str) -> Self:
        """The same file, with names of its own."""
        inner = copy.copy(self)
        inner._prefix = f"{self._prefix}{name}/"
        return inner

    def claim(self, identity: dict[str, Any]) -> None:
        """Refuses the records of a run that differs in any of these."""
        own = {name: fingerprint(value) for name, value in identity.items()}
        self._claimed = json.dumps(own, sort_keys=True).encode()
        if (stored := self.note(_IDENTITY)) is None:
            if any(name.startswith(self._prefix) for name in self._names()):
                raise self.damaged()
            self._unwritten[self._prefix + _IDENTITY] = Snapshot(own, [])
        elif not isinstance(stored, dict):
            raise self.damaged()
        elif differing := [name for name in own if own[name] != stored.get(name)]:
            raise InputError(
                f"{self.path} is from another run, which differs in its {', '.join(differing)}"
            )

    def note(self, name: str) -> Any:
        """The JSON of a record that anyone may have written, or None."""
        rows = self._rows(name)
        try:
            return json.loads(rows[2]) if rows else None
        except (ValueError, RecursionError):
            raise self.damaged() from None

    def read(self, name: str) -> Snapshot | None:
        if not (rows := self._rows(name)):
            return None
        if not is_trusted(self._claimed + rows[0], rows[1]):
            raise InputError(
                f"{self.path} was not signed with your key: it is from another account or machine, "
                f"or was altered. A checkpoint can run code. If you trust this one, set {TRUST}=1"
            )
        return Snapshot(json.loads(rows[2]), rows[3:])

    def _rows(self, name: str) -> list[bytes]:
        """A checksum, a signature, the JSON and the chunks."""
        name, query = self._prefix + name, "SELECT data FROM chunks WHERE name = ? ORDER BY place"
        with self._translating():
            rows = [row[0] for row in self._db.execute(query, (name,))]
        is_formed = len(rows) > 2 and all(isinstance(row, bytes) for row in rows)
        if rows and not (is_formed and rows[0] == _checksum(name, rows[2:])):
            raise self.damaged()
        return rows

    def write(self, name: str, record: Snapshot, dropping: str | None = None) -> None:
        """`dropping` names a `within` whose records go in the same commit."""
        try:
            self._write(name, record, dropping)
        except InputError as error:
            if str(error) not in self._failures:
                self._failures.add(str(error))
                log.warning("The run goes on without this save: %s", error)

    def _write(self, name: str, record: Snapshot, dropping: str | None) -> None:
        with self._transaction():
            for own, (tree, chunks) in (self._unwritten | {self._prefix + name: record}).items():
                rows = [json.dumps(tree, separators=(",", ":")).encode(), *chunks]
                seals = [checksum := _checksum(own, rows), signature(self._claimed + checksum)]
                self._db.execute("DELETE FROM chunks WHERE name = ?", (own,))
                self._db.executemany(
                    "INSERT INTO chunks VALUES (?, ?, ?)",
                    ((own, *each) for each in enumerate([*seals, *rows])),
                )
            if dropping is not None:
                inner = self.within(dropping)._prefix
                self._db.execute("DELETE FROM chunks WHERE instr(name, ?) = 1", (inner,))
        self._unwritten.clear()
        if dropping is not None:
            with self._translating():
                self._db.execute("VACUUM")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        try:
            is_unused = not self._has_records and self.is_empty
        finally:
            self._db.close()
        if is_unused:
            self.path.unlink(missing_ok=True)

    def __repr__(self) -> str:
        return f"Checkpoint({str(self.path)!r})"


def _checksum(name: str, rows: list[Any]) -> bytes:
    digest = hashlib.sha256(json.dumps([name, *map(len, rows)]).encode())
    for row in rows:
        digest.update(row)
    return digest.digest()


@contextmanager
def opened(where: Any, identity: Callable[[], dict[str, Any]]) -> Iterator[Checkpoint | None]:
    """What a `checkpoint=` argument names: nothing, a file, a folder, or a part of an open one."""
    if where is None:
        yield None
    elif isinstance(where, Checkpoint):
        where.claim(identity() | {"release of nonmarkov": release()})
        yield where
    elif isinstance(where, str | os.PathLike):
        path = Path(where).expanduser()
        with Checkpoint(path / FILE_NAME if path.is_dir() else path) as own, opened(own, identity):
            yield own
    else:
        raise InputError(f"checkpoint must be a path, not {where!r}")


def part_of(checkpoint: Checkpoint | None, name: str) -> Checkpoint | None:
    return None if checkpoint is None else checkpoint.within(name)


def remembered(checkpoint: Checkpoint | None, name: str, stage: Callable[[], Value]) -> Value:
    """The stage's result, from the checkpoint if it is there. One that cannot be stored is not."""
    if checkpoint is None:
        return stage()
    if (stored := checkpoint.read(name)) is not None:
        return cast("Value", Recorder().restore(stored))
    result = stage()
    try:
        snapshot = Recorder().capture(result)
    except Opaque:
        return result
    checkpoint.write(name, snapshot)
    return result
