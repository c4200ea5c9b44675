"""How counts and long lists are written, in notes and in reports."""

from collections.abc import Iterable
from itertools import islice


def counted(count: int, thing: str) -> str:
    if count >= 10**15:
        return f"about 2^{count.bit_length() - 1} {thing}s"
    return f"{count:,} {thing}{'s' * (count != 1)}"


def first_of(names: Iterable[str], count: int, most: int) -> str:
    """Up to `most` of so many names, and how many more there are."""
    return ", ".join(islice(names, most)) + f" and {count - most:,} more" * (count > most)
