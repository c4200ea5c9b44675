"""Tells this user's checkpoints from all others, by a key that is kept apart from them.

A checkpoint's arrays go into compiled loops that check no index, so a forged one could do anything.
"""

import hmac
import os
import secrets
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

TRUST = "NONMARKOV_TRUST_CHECKPOINTS"
_KEY_BYTES = 32


def signature(message: bytes) -> bytes:
    return hmac.digest(_key(os.environ.get("XDG_STATE_HOME")), message, "sha256")


def is_trusted(message: bytes, signed: bytes) -> bool:
    return os.environ.get(TRUST) == "1" or hmac.compare_digest(signature(message), signed)


@cache
def _key(state_home: str | None) -> bytes:
    """Where no key can be kept, it lasts as long as the process."""
    fresh = secrets.token_bytes(_KEY_BYTES)
    with suppress(OSError, RuntimeError):  # The second is for a user without a home.
        file = Path(state_home or Path.home() / ".local" / "state", "nonmarkov", "checkpoint.key")
        if not file.exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=file.parent, buffering=0) as draft:
                draft.write(fresh)
                with suppress(FileExistsError):  # Of runs that start together, the first wins.
                    os.link(draft.name, file)
        if len(kept := file.read_bytes()) == _KEY_BYTES:
            return kept
    return fresh
