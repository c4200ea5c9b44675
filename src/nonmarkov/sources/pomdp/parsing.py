"""Splits a `.pomdp` file into its header and the rules of T, O and R, in one pass.

Line breaks mean nothing, so a statement runs up to the word before the next one's colon.
"""

import math
import re
from dataclasses import dataclass

from nonmarkov.errors import InputError, suggestion
from nonmarkov.sources.pomdp.header import Declaration, Header, Labels
from nonmarkov.sources.pomdp.rules import ANY, IDENTITY, RESET, Rules
from nonmarkov.sources.pomdp.runs import add_run
from nonmarkov.sources.pomdp.text import Text, quoted

_NAMES = ("states", "actions", "observations")
_DECLARATIONS = (*_NAMES, "discount", "values", "start", "start include", "start exclude")
_TABLES = ("T", "O", "R")
_ENTRY = re.compile(r"\s*([^\s:]*(?:\s*:\s*[^\s:]*){0,4})([^:]*)")
_UP_TO_COLON = re.compile(r"()([^:]*)")
_UNTRIED = 300
"""Characters read one entry at a time where no run was found, so that looking costs little."""


@dataclass(frozen=True)
class Tables:
    actions: Labels
    states: Labels
    observations: Labels | None
    axes: dict[str, tuple[Labels, ...]]
    rules: dict[str, Rules]

    @classmethod
    def declared_in(cls, header: Header, position: int) -> "Tables":
        actions, states, seen = header.labels(position)
        moves = (actions, states, states)
        axes: dict[str, tuple[Labels, ...]] = {"T": moves, "R": moves}
        if seen is not None:
            axes |= {"O": (actions, states, seen), "R": (*moves, seen)}
        rules = {table: Rules(tuple(axis.space.size for axis in axes[table])) for table in axes}
        return cls(actions, states, seen, axes, rules)


def parse(text: Text) -> tuple[Header, Tables]:
    content, header, tables = text.content, Header(text), None
    keyword, colon, size = "", -1, len(content)
    tried = 0
    while colon < size:
        if tables and colon >= tried and keyword in tables.axes:
            axes, rules = tables.axes[keyword], tables.rules[keyword]
            is_added, tried = add_run(content, colon, keyword, axes, rules)
            if is_added:
                colon = tried
                continue
            tried += _UNTRIED
        is_entry = keyword in _TABLES
        statement = (_ENTRY if is_entry else _UP_TO_COLON).match(content, colon + 1)
        assert statement is not None
        words, end = statement[2].split(), statement.end()
        following = _pop_keyword(text, words, end) if end < size else ""
        if is_entry:
            tables = tables or Tables.declared_in(header, colon)
            _add_entry(text, tables, keyword, statement, words)
        elif keyword in _NAMES and tables:
            raise text.error(f"'{keyword}:' must come before the first T, O or R entry", colon)
        elif keyword:
            header.add(Declaration(keyword, words, colon))
        elif words:
            raise text.error(f"a .pomdp file cannot begin with {quoted(words[0])}", 0)
        keyword, colon = following, end
    return header, tables or Tables.declared_in(header, size)


def _pop_keyword(text: Text, words: list[str], colon: int) -> str:
    if not words:
        raise text.error("there is one ':' too many", colon)
    keyword = words.pop()
    if keyword in _TABLES:
        return keyword
    if keyword in ("include", "exclude") and words[-1:] == ["start"]:
        keyword = f"{words.pop()} {keyword}"
    if keyword == "OO":
        cause = "'OO:' (observations that depend on both states) is not part of the .pomdp format"
        raise text.error(cause, colon)
    if keyword not in _DECLARATIONS:
        hint = suggestion(keyword[:200], _TABLES + _DECLARATIONS)
        raise text.error(f"unknown keyword {quoted(keyword)} before ':'. {hint}", colon)
    return keyword


def _add_entry(
    text: Text, tables: Tables, table: str, statement: re.Match[str], words: list[str]
) -> None:
    fields, position = statement[1].split(":"), statement.end(1)
    if table not in tables.axes:
        raise text.error("an 'O:' entry needs 'observations:' in the header", statement.start(1))
    axes, rules = tables.axes[table], tables.rules[table]
    if len(fields) > len(axes):
        # Files for MDPs often keep a wildcard where the observation would be.
        if table != "R" or [field.strip() for field in fields[3:]] != ["*"]:
            takes = " : ".join(axis.what for axis in axes)
            raise text.error(f"'{table}:' takes at most {takes}", statement.start(1))
        fields.pop()
    try:
        key = [axis[field.strip()] for axis, field in zip(axes, fields, strict=False)]
    except InputError as error:
        raise text.error(error, statement.start(1)) from None
    if len(words) == 1 and len(key) == len(axes):
        rules.add(key, text.numbers(words, position)[0], position)
    elif len(words) == 1 and words[0] in ("uniform", "identity", "reset"):
        _add_shorthand(text, rules, table, key, words[0], position)
    else:
        numbers = text.numbers(words, position)
        if len(key) < len(axes) - 2:
            raise text.error("'R:' needs at least an action and a state", statement.start(1))
        if len(numbers) != (needed := math.prod(rules.shape[len(key) :])):
            entry = quoted(f"{table}: {' '.join(statement[1].split())}")
            amount = "few" if len(numbers) < needed else "many"
            cause = f"too {amount} numbers: {entry} needs {needed:,}, not {len(numbers):,}"
            raise text.error(cause, statement.start(1))
        rules.add_block(key, numbers, position)


def _add_shorthand(
    text: Text, rules: Rules, table: str, key: list[int], word: str, position: int
) -> None:
    if table == "R" or (table == "O" and word == "reset"):
        raise text.error(f"'{word}' has no meaning in an '{table}:' entry", position)
    if word == "identity" and rules.shape[1] != rules.shape[2]:
        raise text.error("'identity' needs as many observations as states", position)
    column = {"uniform": ANY, "identity": IDENTITY, "reset": RESET}[word]
    action, state = [*key, ANY][:2]
    rules.add([action, state, column], 1 / rules.shape[2] if column == ANY else 1.0, position)
