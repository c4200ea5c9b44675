"""The declarations of a `.pomdp` file: names, discount, kind of values and start."""

from typing import NamedTuple

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.errors import InputError, fraction, suggestion, whole_number
from nonmarkov.processes.spaces import Finite
from nonmarkov.processes.tables import normalised
from nonmarkov.sources.pomdp.rules import ANY
from nonmarkov.sources.pomdp.text import Text, is_number, quoted

MOST_PAIRS = 10**7
"""The limit on states times actions, and on observations."""

_MOST_DIGITS = 18


def _is_index(word: str) -> bool:
    return word.isdecimal() and len(word) <= _MOST_DIGITS


class Declaration(NamedTuple):
    keyword: str
    words: list[str]
    position: int
    """Of the colon, which counts as a word."""


class Labels(dict[str, int]):
    """The index of each word that stands for a state, an action or an observation."""

    def __init__(self, what: str, space: Finite) -> None:
        super().__init__({name: index for index, name in enumerate(space.names or ())})
        self.what, self.space = what, space
        # With the names 1 2 3, the word 0 is more likely a slip than the first item.
        self.takes_indices = all(not _is_index(name) or int(name) == self[name] for name in self)
        self["*"] = ANY

    def __missing__(self, word: str) -> int:
        if not (self.takes_indices and _is_index(word)):
            numbered = f"They are numbered from 0 to {self.space.count - 1}."
            hint = suggestion(word[:200], self.space.names) if self.space.names else numbered
            raise InputError(f"unknown {self.what} {quoted(word)}. {hint}")
        if (index := int(word)) >= self.space.count:
            raise InputError(
                f"{self.what} {index} is out of range; the last is {self.space.count - 1}"
            )
        self[word] = index
        return index


class Header:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.declared: dict[str, Declaration] = {}

    def add(self, declaration: Declaration) -> None:
        subject = declaration.keyword.split()[0]
        if subject in self.declared:
            raise self.text.error(f"'{subject}:' is given twice", declaration.position)
        if not declaration.words:
            raise self.text.error(f"nothing follows '{subject}:'", declaration.position)
        self.declared[subject] = declaration

    def labels(self, position: int) -> tuple[Labels, Labels, Labels | None]:
        """Actions, states and observations, as declared before `position`."""
        for subject in ("states", "actions"):
            if subject not in self.declared:
                raise self.text.error(f"'{subject}:' is missing; it must come first", position)
        actions, states = self._labels("action"), self._labels("state")
        if (pairs := actions.space.size * states.space.size) > MOST_PAIRS:
            cause = f"states times actions is {pairs:,}; the limit is {MOST_PAIRS:,}"
            raise self.text.error(cause, self.declared["states"].position)
        seen = self._labels("observation") if "observations" in self.declared else None
        return actions, states, seen

    def _labels(self, what: str) -> Labels:
        plural, words, position = self.declared[what + "s"]
        try:
            if len(words) == 1 and is_number(words[0]):
                count = whole_number(f"the number of {plural}", float(words[0]), most=MOST_PAIRS)
                return Labels(what, Finite(count))
            if "*" in words:
                raise InputError(f"'*' is the wildcard, and cannot name one of the {plural}")
            return Labels(what, Finite.of(plural, words))
        except InputError as error:
            raise self.text.error(error, position) from None

    def _one_word(self, subject: str) -> str:
        _, words, position = self.declared[subject]
        if len(words) > 1:
            cause = f"'{subject}:' takes one value, but {quoted(words[1])} follows it"
            raise self.text.error(cause, position, 2)
        return words[0]

    def discount(self) -> float:
        if "discount" not in self.declared:
            raise InputError(f"{self.text.path}: there is no 'discount:'; give one with --gamma")
        position = self.declared["discount"].position
        (number,) = self.text.numbers([self._one_word("discount")], position + 1)
        try:
            return fraction("the discount", number)
        except InputError as error:
            raise self.text.error(error, position) from None

    def gives_costs(self) -> bool:
        kind = self._one_word("values") if "values" in self.declared else "reward"
        if kind not in ("reward", "rewards", "cost", "costs"):
            cause = f"'values:' must be reward or cost, not {quoted(kind)}"
            raise self.text.error(cause, self.declared["values"].position)
        return kind.startswith("cost")

    def start(self, states: Labels) -> Floats:
        count = states.space.size
        keyword, words, position = self.declared.get("start", ("start", ["uniform"], 0))
        if keyword == "start":
            if words == ["uniform"]:
                return np.full(count, 1 / count)
            is_lone_index = (
                len(words) == 1 and _is_index(words[0]) and (count > 1 or words == ["0"])
            )
            if is_number(words[0]) and not is_lone_index:
                chances = np.array(self.text.numbers(words, position + 1))
                place = f"{self.text.place(position)}: start"
                if len(chances) != count:
                    raise InputError(f"{place} needs {count} probabilities, not {len(chances)}")
                return normalised(chances, np.array([0, count]), lambda row: place)
        chosen = np.full(count, "*" in words)
        for skip, word in enumerate(words, 1):
            try:
                chosen[states[word]] = True
            except InputError as error:
                raise self.text.error(error, position, skip) from None
        if keyword == "start exclude":
            chosen = ~chosen
        if not chosen.any():
            raise self.text.error("'start exclude:' leaves no state to start in", position)
        return np.where(chosen, 1 / np.count_nonzero(chosen), 0.0)
