"""A user's own code, and the check that a code keeps its contract."""

import random
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from nonmarkov.actions.codes import (
    MOST_BASE,
    MOST_FIELD_BITS,
    Code,
    Digits,
    digits_of,
    number_of,
    require_codable,
)
from nonmarkov.errors import InputError, whole_number

MOST_CHECKED = 2**16
"""Up to this many actions, every one is checked."""
_SAMPLES = 1000


class Custom(Code):
    """From `encode(action) -> digits` and its inverse, which only ever sees real words.

    Padding decodes to the last action. With more than `MOST_CHECKED` actions, the padding must
    be the highest words, since there is no other way to know it without a table.
    """

    def __init__(
        self,
        actions: Any,
        encode: Callable[[Any], Sequence[int]],
        decode: Callable[[Digits], Any],
        base: int = 2,
    ) -> None:
        self.actions, self.base = actions, whole_number("base", base, least=2, most=MOST_BASE)
        if not (callable(encode) and callable(decode)):
            raise InputError("a code's encode and decode must be functions")
        if not actions.is_finite:
            raise InputError("a custom code needs a finite action space")
        require_codable(actions)
        self._encode, self._decode = encode, decode
        first = encode(actions.value(0))
        if not hasattr(first, "__len__") or not len(first):
            raise InputError(f"encode must return one or more digits, not {first!r}")
        self.digits = whole_number("the length of a word", len(first), most=MOST_FIELD_BITS)
        self._words: list[int] | None = None
        if self.is_padded and self.size <= MOST_CHECKED:
            words = (self.encode(actions.value(index)) for index in range(self.size))
            self._words = sorted(number_of(word, self.base) for word in words)
        _check_words(self)

    def encode(self, action: Any) -> Digits:
        action = self.actions.value(self.actions.index(action))
        word = self._encode(action)
        try:
            word = self.checked(word, whole=True)
        except InputError as error:
            raise InputError(f"encode({action!r}): {error}") from None
        if self.size > MOST_CHECKED and number_of(word, self.base) >= self.size:
            raise InputError(
                f"encode({action!r}) is {word}; with more than {MOST_CHECKED:,} actions, "
                "a code must use the lowest words and leave the highest as padding"
            )
        return word

    def decode(self, digits: Sequence[int]) -> Any:
        word = self.checked(digits, whole=True)
        if not self._opens_word(number_of(word, self.base), 1):
            return self.actions.value(self.size - 1)
        action = self._decode(word)
        try:
            return self.actions.value(self.actions.index(action))
        except InputError as error:
            raise InputError(f"decode({word}): {error}") from None

    def allowed(self, prefix: Sequence[int]) -> tuple[bool, ...]:
        first = number_of(self.checked(prefix, whole=False), self.base) * self.base
        block = self.base ** (self.digits - len(prefix) - 1)
        return tuple(self._opens_word((first + x) * block, block) for x in range(self.base))

    def _opens_word(self, first: int, count: int) -> bool:
        if self._words is None:
            return first < self.size
        return bisect_left(self._words, first) < bisect_left(self._words, first + count)


def check(code: Code) -> None:
    """Raises `InputError` with a counterexample if a code breaks its contract.

    It tries every action, up to `MOST_CHECKED` of them, and otherwise a sample. It also
    follows a sample of words, to see that `allowed` leads to the real ones and no others.
    """
    if code.actions.is_finite:
        _check_words(code)
    for number in _some(code.base**code.digits, _SAMPLES):
        word = digits_of(number, code.base, code.digits)
        is_real = tuple(code.encode(code.decode(word))) == word
        is_offered = all(code.allowed(word[:at])[digit] for at, digit in enumerate(word))
        if is_real != is_offered:
            kind, verb = ("an action", "bars") if is_real else ("padding", "offers")
            raise InputError(f"the word {word} is {kind}, yet `allowed` {verb} it")


def _check_words(code: Code) -> None:
    for index in _some(code.actions.size, MOST_CHECKED):
        action = code.actions.value(index)
        word = code.checked(code.encode(action), whole=True)
        if code.actions.index(decoded := code.decode(word)) != index:
            raise InputError(
                f"the code is not a bijection: {action!r} is encoded as {word}, "
                f"which is decoded as {decoded!r}"
            )


def _some(count: int, most: int) -> Iterable[int]:
    if count <= most:
        return range(count)
    chance = random.Random(0)  # NumPy's generators stop at 64 bits
    return [0, count - 1, *(chance.randrange(count) for _ in range(_SAMPLES))]
