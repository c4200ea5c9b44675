"""Reads a NumPy archive that may be damaged, in memory proportional to the file's own size."""

import os
import stat
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

from nonmarkov.errors import InputError

MOST_GROWTH = 32 * 2**20
"""Bytes by which the contents may exceed the file. Agents are saved without compression."""

# `zipfile` unpacks the other methods without regard to the size that a member declares.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)


class _Arrays(Mapping[str, Any]):
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive

    def __getitem__(self, name: str) -> Any:
        member = self._archive.getinfo(f"{name}.npy")
        if member.compress_type not in _METHODS:
            raise ValueError(f"{name} is compressed by an unknown method")
        # NumPy advises saving again where it had to mend a header.
        with self._archive.open(member) as file, warnings.catch_warnings(action="ignore"):
            array = np.lib.format.read_array(file, allow_pickle=False)
            if file.read(1):  # The checksum is compared only at the end.
                raise ValueError(f"{name} is longer than its shape")
        if array.dtype.kind not in "biuf":
            raise ValueError(f"{name} does not hold numbers")
        return array

    def __iter__(self) -> Iterator[str]:
        return (name.removesuffix(".npy") for name in self._archive.namelist())

    def __len__(self) -> int:
        return len(self._archive.namelist())


@contextmanager
def open_arrays(path: str | os.PathLike[str]) -> Iterator[Mapping[str, Any]]:
    """The arrays by name. Each is read when it is asked for."""
    status = os.stat(path)
    if not stat.S_ISREG(status.st_mode):
        raise InputError("this is not a file")
    with zipfile.ZipFile(path) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > status.st_size + MOST_GROWTH:
            raise InputError(
                f"its {status.st_size:,} bytes unpack to {unpacked:,}; "
                f"the limit is {MOST_GROWTH >> 20} MB more than the file"
            )
        yield _Arrays(archive)
