"""Cassandra's `.pomdp` format, as docs/pomdp-format.md describes it."""

from nonmarkov.sources.pomdp.reading import read_pomdp
from nonmarkov.sources.pomdp.writing import write_pomdp

__all__ = ["read_pomdp", "write_pomdp"]
