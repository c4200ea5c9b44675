"""State maps written as text: `"obs, lag(obs, 3)"`."""

import ast
import warnings
from typing import Any

import numpy as np

from nonmarkov.arrays import MOST_EXACT, Floats, unshared
from nonmarkov.errors import InputError, shortened, suggestion
from nonmarkov.processes.process import Interface
from nonmarkov.processes.spaces import Finite, Interval
from nonmarkov.states import features
from nonmarkov.states.automata import LastObservation
from nonmarkov.states.key_index import key_index
from nonmarkov.states.maps import BoundMap, OpenMap, OpenTracker, StateMap
from nonmarkov.states.spec_compiler import MOST_FEATURES, USAGE, Feature, SpecCompiler

LONGEST_SPEC = 100_000
DEEPEST_SPEC = 50
_MOST_LISTED_OBSERVATIONS = 100_000
"""Observations of several fields are listed up to here. Beyond, only those met get a row."""


class Spec(StateMap):
    """Comma-separated features of the history. The state is the tuple of their values."""

    def __init__(self, text: str) -> None:
        if len(text) > LONGEST_SPEC:
            raise InputError(f"a state spec may have {LONGEST_SPEC:,} characters")
        self.text = " ".join(line.strip() for line in text.strip().splitlines())
        self._place = f"state spec {shortened(self.text)!r}"
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(self.text, mode="eval").body
        except SyntaxError as error:
            column = f", column {error.offset}" if error.offset else ""
            raise InputError(f"{self._place}{column}: {error.msg}") from None
        except (ValueError, RecursionError, MemoryError):
            raise InputError(f"{self._place} cannot be read") from None
        self._parts = tree.elts if isinstance(tree, ast.Tuple) and tree.elts else [tree]
        self._check_names(tree, depth=0)

    @property
    def parts(self) -> tuple[str, ...]:
        """What stands between the commas."""
        return tuple(ast.unparse(part) for part in self._parts)

    def _check_names(self, node: ast.AST, depth: int) -> None:
        if depth > DEEPEST_SPEC:
            raise InputError(f"a state spec may nest {DEEPEST_SPEC} deep")
        if isinstance(node, ast.Attribute | ast.Lambda | ast.JoinedStr):
            raise InputError(f"{self._place}: only features and numbers are allowed")
        if isinstance(node, ast.Constant) and type(node.value) is int and node.value > MOST_EXACT:
            raise InputError(
                f"{self._place}, column {node.col_offset + 1}: a number may be at most 2^53"
            )
        for child in ast.iter_child_nodes(node):
            self._check_names(child, depth + 1)
        if isinstance(node, ast.Call) and (name := ast.unparse(node.func)) not in USAGE:
            raise InputError(
                f"{self._place}, column {node.col_offset + 1}: "
                f"{shortened(name)!r} is not a feature. {suggestion(name, USAGE)}"
            )

    def bind(self, interface: Interface) -> BoundMap:
        seen = interface.observations
        is_alone = len(self._parts) == 1 and getattr(self._parts[0], "id", None) == "obs"
        if is_alone and (
            isinstance(seen, Finite) or (seen.is_finite and seen.size <= _MOST_LISTED_OBSERVATIONS)
        ):
            return LastObservation(self, interface)
        compiler, outputs = SpecCompiler(interface), []
        for part in self._parts:
            try:
                found = compiler.features(part)
                outputs += found
                if not 0 < len(outputs) <= MOST_FEATURES:
                    raise InputError(f"a spec needs from 1 to {MOST_FEATURES:,} features")
                if any(isinstance(feature.field, Interval) for feature in found):
                    raise InputError("it is continuous; use bins(x, n) or bins(x, n, low, high)")
            except InputError as error:
                text = shortened(ast.unparse(part))
                raise InputError(
                    f"state spec, {text!r} at column {part.col_offset + 1}: {error}"
                ) from None
        return BoundSpec(self, interface, compiler, outputs)

    def __repr__(self) -> str:
        return f"Spec({self.text!r})"

    def __str__(self) -> str:
        return self.text


def parse(text: str) -> Spec:
    """Reads a state spec. Names of fields and values are checked when it meets a process."""
    if not isinstance(text, str):
        raise InputError(f"a state spec is text, not {text!r}")
    return Spec(text)


class BoundSpec(OpenMap):
    def __init__(
        self, source: Spec, interface: Interface, compiler: SpecCompiler, outputs: list[Feature]
    ) -> None:
        super().__init__(source, interface, width=len(outputs))
        self._outputs = outputs
        self._program = np.array(compiler.program, dtype=np.uint32)
        self._settings = np.array(compiler.settings, dtype=np.float64)
        self._blank = np.array(compiler.blank, dtype=np.float64)
        operations = self._program[:, features.OPERATION]
        self.reads_rewards = features.REWARD in operations
        self.shows_observation = any(operations[each.at] == features.SYMBOL for each in outputs)

    def tracker(self, lanes: int = 1, room: int = 0) -> OpenTracker:
        return features.FeatureTracker(
            self._program,
            self._settings,
            np.array([feature.at for feature in self._outputs], dtype=np.uint32),
            self._blank,
            unshared(len(self._program), np.float64),
            unshared((lanes, len(self._blank)), np.float64),
            key_index(self.keys, room),
        )

    def could_know(self, keys: Floats) -> bool:
        """Whether these are distinct rows of values that its features take."""
        if keys.shape[1:] != self.keys.shape[1:]:
            return False
        for column, feature in zip(keys.T, self._outputs, strict=True):
            if isinstance(field := feature.field, Finite):
                ranks = column[column != features.NONE] - float(field.start)
                is_inside = (ranks >= 0) & (ranks <= float(field.count - 1))
                if not (is_inside & (ranks == ranks.round())).all():
                    return False
        return bool(key_index(keys, room=0).used[0] == len(keys))

    def _values(self, state: int) -> list[Any]:
        return [
            None if value == features.NONE else int(value) if value.is_integer() else value
            for value in self.keys[state].tolist()
        ]

    def label(self, state: int) -> Any:
        values = self._values(state)
        return values[0] if len(values) == 1 else tuple(values)

    def number(self, label: Any) -> int:
        values = list(label) if isinstance(label, tuple | list | np.ndarray) else [label]
        for position, (value, feature) in enumerate(zip(values, self._outputs, strict=False)):
            if isinstance(value, str) and isinstance(feature.field, Finite):
                values[position] = feature.field.start + feature.field.index(value)
        return super().number(values[0] if len(values) == 1 else tuple(values))

    def name(self, state: int) -> str:
        return ", ".join(
            feature.field.name(value - feature.field.start)
            if isinstance(feature.field, Finite) and value is not None
            else str(value)
            for value, feature in zip(self._values(state), self._outputs, strict=True)
        )
