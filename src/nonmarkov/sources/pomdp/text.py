"""A file's text without its comments. Lines are counted only when an error needs one."""

import math
import re
from array import array
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from nonmarkov.errors import InputError

MOST_BYTES = 10**9
_MOST_QUOTED = 60


def quoted(word: str) -> str:
    return repr(word if len(word) <= _MOST_QUOTED else word[:_MOST_QUOTED] + "...")


def is_number(word: str) -> bool:
    try:
        return math.isfinite(float(word))
    except ValueError:
        return False


@dataclass(frozen=True)
class Text:
    path: Path
    content: str

    @classmethod
    def read(cls, path: Path) -> "Text":
        try:
            if (size := path.stat().st_size) > MOST_BYTES:
                raise InputError(
                    f"{path}: the file has {size:,} bytes; the limit is {MOST_BYTES:,}"
                )
            if path.is_char_device():
                raise InputError(f"{path}: this is a device, not a file")
            content = path.read_text(encoding="utf-8-sig", errors="replace")
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        text = cls(path, re.sub(r"#.*", "", content))
        for stray in "\0\N{REPLACEMENT CHARACTER}":
            if (position := text.content.find(stray)) >= 0:
                raise text.error("this is not UTF-8 text, as a .pomdp file must be", position)
        return text

    def place(self, position: int, skip: int = 0) -> str:
        """The file and the line of the word that comes `skip` words after `position`."""
        word = next(islice(re.compile(r"\S+").finditer(self.content, position), skip, None), None)
        line = self.content.count("\n", 0, word.start() if word else len(self.content.rstrip()))
        return f"{self.path}, line {line + 1}"

    def error(self, cause: object, position: int, skip: int = 0) -> InputError:
        return InputError(f"{self.place(position, skip)}: {cause}")

    def numbers(self, words: list[str], position: int) -> "array[float]":
        """`words`, which begin at `position`, as finite numbers."""
        try:
            numbers = array("d", map(float, words))
            if all(map(math.isfinite, numbers)):
                return numbers
        except ValueError:
            pass
        skip = next(index for index, word in enumerate(words) if not is_number(word))
        raise self.error(f"{quoted(words[skip])} is not a finite number", position, skip)
