"""What a user may say about how to read a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

from nonmarkov.errors import InputError

Names = str | Sequence[str] | None

_CHOICES = {"gaps": ("join", "cut"), "decimal": (".", ",")}
_SEVERAL = ("episode", "step", "action", "observe", "ignore")


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """`nonmarkov.load` describes each. None is the default."""

    episode: Names = None
    step: Names = None
    action: Names = None
    reward: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    observe: Names = None
    ignore: Names = None
    gaps: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    sheet: str | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> Self:
        """From the arguments of a function that takes every option by its name."""
        return cls(**{each.name: arguments[each.name] for each in fields(cls)})

    def __post_init__(self) -> None:
        for option in self.given():
            value = getattr(self, option)
            is_list = option in _SEVERAL and isinstance(value, list | tuple)
            if not all(isinstance(each, str) for each in (value if is_list else [value])):
                wanted = "a name or a list of names" if option in _SEVERAL else "text"
                if option == "terminated":
                    wanted = "a column's name (finite_horizon=True makes every end final)"
                raise InputError(f"{option} must be {wanted}, not {value!r:.80}")
            if value not in (choices := _CHOICES.get(option, [value])):
                raise InputError(f"{option} must be {' or '.join(map(repr, choices))}: {value!r}")

    def given(self) -> list[str]:
        return [each.name for each in fields(self) if getattr(self, each.name) is not None]

    def names(self, role: str) -> list[str]:
        """The columns that were asked for, or else the role's own name."""
        asked = getattr(self, role)
        return [role] if asked is None else [asked] if isinstance(asked, str) else list(asked)

    def refuse(self, reason: str, *only: str) -> None:
        """Raises if any option was given, or any of `only`."""
        if given := [option for option in self.given() if not only or option in only]:
            raise InputError(f"the option {given[0]} does not apply: {reason}")


NO_OPTIONS = LogOptions()
