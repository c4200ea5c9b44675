"""Processes and maps on their way to workers. Only this program's own objects are pickled."""

import sys
from dataclasses import dataclass, field
from typing import Any

import cloudpickle  # type: ignore[import-untyped, unused-ignore]

from nonmarkov.errors import InputError
from nonmarkov.saving.fingerprints import fingerprint
from nonmarkov.saving.objects import is_users


@dataclass(frozen=True)
class Parcel:
    key: str
    data: bytes = field(repr=False)


def packed(thing: Any) -> Parcel:
    """The user's own modules travel too, since a worker may not be able to import them."""
    registered = cloudpickle.list_registry_pickle_by_value()
    own = [
        module
        for name, module in list(sys.modules.items())
        if is_users(name) and name not in registered and getattr(module, "__name__", "") == name
    ]
    for module in own:
        cloudpickle.register_pickle_by_value(module)
    try:
        return Parcel(fingerprint(thing), cloudpickle.dumps(thing))
    except Exception as error:  # Objects refuse with errors of many classes.
        raise InputError(
            f"{thing!r} cannot be copied for each cell ({error}); "
            "give its Gymnasium id, as 'module:id'"
        ) from None
    finally:
        for module in own:
            cloudpickle.unregister_pickle_by_value(module)
