"""Picks features that predict a target: adds the best, or a pair, and drops what is then idle."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import candidates
from nonmarkov.experience.scoring import Scores, centred, refine, score
from nonmarkov.progress import Deadline
from nonmarkov.states import Spec

Features = tuple[str, ...]

MOST_FEATURES = 8
_MOST_CODES = 100_000_000
_MOST_CANDIDATES = 3_000
_PAIR_WORK = 100_000_000
_LUCK = 1e-3
"""The chance, roughly, that a search adds a feature that explains nothing."""
_LEAST_SHARE = 0.002
_NEARLY = 0.98
"""A simpler feature is preferred if it explains this share of what the best one does."""


def spec_of(features: Features) -> Spec:
    return Spec(", ".join(features) or "0")


@dataclass(frozen=True)
class Addition:
    features: Features
    explained: float


class Selector:
    """Holds every candidate's value at every step of a batch."""

    def __init__(self, batch: Batch, deadline: Deadline, extra: Sequence[str] = ()) -> None:
        self.batch, self._deadline, self._given = batch, deadline, batch.actions
        most = min(_MOST_CODES // max(len(batch), 1), _MOST_CANDIDATES)
        plain, others = candidates(batch, most)
        self.names = [*plain, *others, *extra]
        self._plain = len(plain)
        self._codes = batch.codes(self.names)
        self._columns: dict[str, Ints] = dict(zip(self.names, self._codes, strict=True))

    def unhurried(self) -> "Selector":
        """The same, with no deadline."""
        other = copy(self)
        other._deadline = Deadline(1e9)
        return other

    def plain(self) -> "Selector":
        """The same, with only the candidates that are easy to read."""
        other = copy(self)
        other.names = self.names[: self._plain]
        return other

    def without_actions(self) -> "Selector":
        """The same, for a target that the action must not help to predict."""
        other = copy(self)
        other._given = np.zeros_like(self._given)
        return other

    def column(self, feature: str) -> Ints:
        """Any part of a spec will do, though it have several fields."""
        if feature not in self._columns:
            states = self.batch.states(Spec(feature).bind(self.batch.interface))[1]
            self._columns[feature] = states[self.batch.before]
        return self._columns[feature]

    def cells(self, features: Features, cells: Ints | None = None) -> Ints:
        """Numbers the steps by their action, or by `cells`, and by these features."""
        cells = self._given if cells is None else cells
        for feature in features:
            cells = refine(cells, self.column(feature))
        return cells

    def scores(self, cells: Ints, residuals: Floats, which: Ints | None = None) -> Scores:
        which = np.arange(len(self.names)) if which is None else which
        return score(self._codes, which, cells, residuals, self.batch.groups)

    def explains(self, features: Features, target: Floats) -> bool:
        """Whether the features and the action fix the target, and not for want of data."""
        cells = self.cells(features)
        return bool(cells.max() < len(cells) / 4 and not centred(target, cells).any())

    def grow(self, features: Features, target: Floats) -> Iterator[Features]:
        """Ever better sets, until nothing more can be told from luck. It keeps `features`."""
        grown = features
        for _ in range(MOST_FEATURES):
            if self._deadline.passed:
                return
            addition = self.addition(self.cells(grown), target)
            if addition is None:
                return
            larger = self.without_idle((*grown, *addition.features), target, keep=features)
            if not set(larger) - set(grown):
                return
            yield (grown := larger)

    def addition(self, cells: Ints, target: Floats, pairs: bool = True) -> Addition | None:
        residuals = centred(target, cells)
        if not residuals.any():
            return None
        best = self._best(self.scores(cells, residuals), len(self.names))
        if pairs and (best is None or best.explained < 0.1):
            for joint in self._combinations(cells, residuals):
                if joint.explained > (2 * best.explained if best else 0):
                    best = joint
        return best

    def _best(self, scores: Scores, tries: int, partners: Features = ()) -> Addition | None:
        explained = np.where(scores.chances < _LUCK / tries, scores.explained, 0)
        if explained.max(initial=0) < _LEAST_SHARE:
            return None
        first = int(np.argmax(explained >= _NEARLY * explained.max()))
        return Addition((*partners, self.names[first]), float(explained[first]))

    def _combinations(self, cells: Ints, residuals: Floats) -> Iterator[Addition]:
        """The best pair of plain features, and the best window: no part need help alone."""
        steps = np.count_nonzero(residuals)
        count = min(self._plain, int(np.sqrt(2 * _PAIR_WORK / steps)))
        found = []
        for second in range(1, count):
            finer = refine(cells, self._codes[second])
            scores = self.scores(finer, residuals, np.arange(second))
            found.append(self._best(scores, count**2, (self.names[second],)))
        for source in self.names[: self._plain]:
            window, finer = [source], refine(cells, self._columns[source])
            while (lag := f"lag({source}, {len(window)})") in self._columns:
                if len(window) > 1 and lag in self.names:
                    scores = self.scores(finer, residuals, np.array([self.names.index(lag)]))
                    if scores.chances[0] < _LUCK / count**2:
                        found.append(Addition((*window, lag), 0.9 * float(scores.explained[0])))
                window.append(lag)
                finer = refine(finer, self._columns[lag])
                if finer.max() > steps / 4:
                    break
        if additions := [addition for addition in found if addition]:
            yield max(additions, key=lambda addition: addition.explained)

    def deciding(self, features: Features, target: Floats) -> Features:
        """Adds the feature that tells most about *differences* between actions, if one does."""
        cells, residuals = self.cells(features), centred(target, self.cells(features))
        states = self.cells(features, np.zeros(len(cells), dtype=np.int64))
        scores = self.scores(cells, residuals)
        contrast = scores.explained - self.scores(states, residuals).explained
        contrast[scores.chances > _LUCK / len(self.names)] = 0
        best = int(contrast.argmax())
        return (*features, self.names[best]) if contrast[best] > 0 else features

    def plainer(self, features: Features, target: Floats) -> Features:
        """Swaps each feature for the simplest that does as well beside the others."""
        for feature in features:
            rest = tuple(other for other in features if other != feature)
            if addition := self.addition(self.cells(rest), target, pairs=False):
                swapped = (*rest, *addition.features)
                if self._error(swapped, target) <= self._error(features, target):
                    features = swapped
        return features

    def without_idle(self, features: Features, target: Floats, keep: Features = ()) -> Features:
        for feature in features:
            rest = tuple(other for other in features if other != feature)
            if feature not in keep and self._error(rest, target) <= self._error(features, target):
                features = rest
        return features

    def _error(self, features: Features, target: Floats) -> float:
        """Of predicting each step from the others in its cell; from all, if it is alone."""
        cells = self.cells(features)
        sizes = np.bincount(cells)[cells]
        errors = centred(target, cells) * sizes / np.maximum(sizes - 1, 1)
        errors[sizes == 1] = (target - target.mean())[sizes == 1]
        return float(errors @ errors)
