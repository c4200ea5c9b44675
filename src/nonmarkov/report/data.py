"""A result as JSON. The keys are its fields."""

import dataclasses
import json
import math
from typing import Any

import numpy as np

from nonmarkov.agents.agent import Agent


def as_json(result: Any) -> str:
    return json.dumps(_plain(result), allow_nan=False)


def _plain(value: Any) -> Any:
    """Infinities, NaN and arrays of more than two axes become null."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist()) if value.ndim <= 2 else None
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Agent):
        return {"state": str(value.state), "states": value.states}
    if dataclasses.is_dataclass(value) and not hasattr(value, "interface"):
        names = [each.name for each in dataclasses.fields(value) if each.metadata.get("json", True)]
        names += getattr(value, "json_properties", ())
        return {name: _plain(getattr(value, name)) for name in names}
    return str(value)
