"""Decides what each column of a table is for."""

from collections.abc import Sequence
from dataclasses import dataclass

from nonmarkov.errors import InputError, suggestion
from nonmarkov.processes.log_layout import path_of
from nonmarkov.sources.logs.options import LogOptions
from nonmarkov.sources.logs.sheet import folded

_NEEDED = ("action", "reward")
_ROLES = (*_NEEDED, "episode", "step", "terminated", "truncated")
_SINGLE = ("reward", "terminated", "truncated")


@dataclass(frozen=True)
class Roles:
    """The columns for each role, by the table's own names."""

    action: list[str]
    reward: list[str]
    episode: list[str]
    step: list[str]
    terminated: list[str]
    truncated: list[str]
    observe: list[str]
    ignore: list[str]


def roles_of(table: str, columns: Sequence[str], options: LogOptions) -> Roles:
    """What an option names comes before what a column's own name suggests."""
    found: dict[str, list[str]] = {role: [] for role in (*_ROLES, "observe", "ignore")}
    owners: dict[str, str] = {}
    given = [role for role in found if role in options.given()]
    for role in given:
        for name in options.names(role):
            for column in _named(table, columns, name, role):
                other = owners.setdefault(column, role)
                if other != role and not (role == "observe" and other in ("episode", "step")):
                    raise InputError(f"{table}: {column!r} is given both as {other} and as {role}")
                found[role] += [column] * (column not in found[role])
    free = [column for column in columns if owners.get(column, "observe") == "observe"]
    for role in _ROLES:
        if role not in given:
            may_be_seen = role in ("episode", "step")
            candidates = [each for each in free if may_be_seen or each not in owners]
            found[role] = _matches(table, candidates, role)
            owners |= dict.fromkeys(found[role], role)
        if role in _NEEDED and not found[role]:
            raise InputError(
                f"{table} has no column {role!r}. Name the one to use with {role}= (--{role}). "
                + suggestion(role, free or columns)
            )
        if role in _SINGLE and len(found[role]) > 1:
            raise InputError(f"{table}: {role} takes one column, not {found[role]}")
    if "observe" not in given:
        found["observe"] = [column for column in columns if column not in owners]
    return Roles(**found)


def _named(table: str, columns: Sequence[str], name: str, role: str) -> list[str]:
    if found := _matches(table, columns, name):
        return found
    if "," in name:
        return [each for part in name.split(",") for each in _named(table, columns, part, role)]
    raise InputError(f"{table} has no column {name!r} for {role}. {suggestion(name, columns)}")


def _matches(table: str, columns: Sequence[str], name: str) -> list[str]:
    """The column of that name, or those of its parts, such as `action[0]` and `action[1]`."""
    if name in columns:
        return [name]
    found = [each for each in columns if folded(name) in map(folded, (each, root_of(each)))]
    if len(roots := list(dict.fromkeys(map(root_of, found)))) > 1:
        raise InputError(f"{table}: {name!r} could be {roots[0]!r} or {roots[1]!r}; name one")
    return found


def root_of(column: str) -> str:
    return str(path_of(column)[0])
