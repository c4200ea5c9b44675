"""Cassandra's `.pomdp` format, as docs/pomdp-format.md describes it."""

from nonmarkov.sources.pomdp.reading import read_pomdp

__all__ = ["read_pomdp"]
