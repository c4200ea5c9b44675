"""Picks features that predict a target: adds the best, or a pair, and drops what is then idle."""

import hashlib
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from nonmarkov.arrays import Floats, Ints
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.candidates import LONGEST_LAG, candidates
from nonmarkov.experience.scoring import Scorer, Scores, centred, refine
from nonmarkov.progress import Deadline
from nonmarkov.states import Spec

Features = tuple[str, ...]

MOST_FEATURES = 8
_MOST_CODES = 100_000_000
_MOST_CANDIDATES = 3_000
_PAIR_WORK = 100_000_000
_LUCK = 1e-3
"""The chance, roughly, that a search adds a feature that explains nothing."""
_FAINT = 0.02
"""A feature whose rough chance is above this is not worth an exact score."""
_SHORTLIST, _AT_ONCE = 48, 8
_LEAST_SHARE = 0.002
_NEARLY = 0.98
"""A simpler feature is preferred if it explains this share of what the best one does."""


def spec_of(features: Features) -> Spec:
    return Spec(", ".join(features) or "0")


@dataclass(frozen=True)
class Addition:
    features: Features
    explained: float


@dataclass
class _Findings:
    """About one target in one set of cells. The stages of a search often ask the same."""

    bounds: Scores | None = None
    additions: dict[tuple[int, bool], Addition | None] = field(default_factory=dict)
    """By the number of candidates, and whether pairs were tried."""


class Selector:
    """Holds every candidate's value at every step of a batch."""

    def __init__(self, batch: Batch, deadline: Deadline, extra: Sequence[str] = ()) -> None:
        self.batch, self._deadline, self._given = batch, deadline, batch.actions
        most = min(_MOST_CODES // max(len(batch), 1), _MOST_CANDIDATES)
        plain, others = candidates(batch, most)
        self.names = [*plain, *others, *extra]
        self._plain = len(plain)
        self._codes = batch.codes(self.names)
        self._numbers = {name: at for at, name in enumerate(self.names)}
        self._columns: dict[str, Ints] = {}
        self._findings: dict[bytes, _Findings] = {}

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
        if feature in self._numbers:
            return self._codes.column(self._numbers[feature])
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

    def scores(self, cells: Ints, residuals: Floats) -> Scores:
        """Of the candidates that seem to explain most, or least by luck. The others get 0."""
        scorer = self._scorer(cells, residuals)
        rough = self._bounds(scorer, self._about(cells, residuals))
        surest = np.lexsort((-rough.explained, rough.chances))[:_SHORTLIST]
        likely = np.flatnonzero(rough.chances < _FAINT)
        largest = likely[np.argsort(-rough.explained[likely], kind="stable")[:_SHORTLIST]]
        found = scorer.scores(which := np.union1d(surest, largest))
        explained, chances = np.zeros(len(self.names)), np.ones(len(self.names))
        explained[which], chances[which] = found.explained, found.chances
        return Scores(explained, chances)

    def _scorer(self, cells: Ints, residuals: Floats) -> Scorer:
        return Scorer(self._codes, cells, residuals, self.batch.groups)

    def _about(self, cells: Ints, residuals: Floats) -> _Findings:
        digest = hashlib.sha256(np.ascontiguousarray(cells, np.uint32).data)
        digest.update(np.ascontiguousarray(residuals).data)
        return self._findings.setdefault(digest.digest(), _Findings())

    def _bounds(self, scorer: Scorer, known: _Findings) -> Scores:
        count = len(self.names)
        if known.bounds is None or len(known.bounds.explained) < count:
            known.bounds = scorer.bounds(np.arange(count))
        return Scores(known.bounds.explained[:count], known.bounds.chances[:count])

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
        known, count = self._about(cells, residuals), len(self.names)
        if (count, pairs) not in known.additions:
            scorer = self._scorer(cells, residuals)
            best = self._best(scorer, self._bounds(scorer, known), count)
            known.additions[count, False] = best
            if pairs and (best is None or best.explained < 0.1):
                best = self._combination(scorer, 2 * best.explained if best else 0) or best
            known.additions[count, pairs] = best
        return known.additions[count, pairs]

    def _best(
        self, scorer: Scorer, rough: Scores, tries: int, floor: float = 0, partners: Features = ()
    ) -> Addition | None:
        """It scores features in the order of their bounds, until none is left that could win."""
        bounds = np.where(rough.chances < _FAINT, rough.explained, 0)
        waiting, explained = np.argsort(-bounds, kind="stable"), np.zeros(len(bounds))
        least = max(floor, _LEAST_SHARE)
        needed = least
        while len(waiting) and bounds[waiting[0]] >= needed:
            which, waiting = np.split(waiting, [sum(bounds[waiting[:_AT_ONCE]] >= needed)])
            scores = scorer.scores(which)
            explained[which] = np.where(scores.chances < _LUCK / tries, scores.explained, 0)
            needed = _NEARLY * explained.max() if explained.max() >= least else least
        if explained.max(initial=0) < least:
            return None
        first = int(np.argmax(explained >= needed))
        return Addition((*partners, self.names[first]), float(explained[first]))

    def _combination(self, scorer: Scorer, floor: float) -> Addition | None:
        """The best pair of plain features or window above `floor`: no part need help alone."""
        count = min(self._plain, int(np.sqrt(2 * _PAIR_WORK / scorer.steps)))
        if best := self._pair(scorer, np.arange(count), floor):
            floor = best.explained
        for source in self.names[: self._plain]:
            window, finer = [source], scorer
            while (lag := f"lag({source}, {len(window)})") in self._numbers:
                finer = finer.beside(self.column(window[-1]))
                if len(window) > 1 and finer.cells - 1 > scorer.steps / 4:
                    break
                window.append(lag)
                if len(window) > 2 and self._numbers[lag] < len(self.names):
                    scores = finer.scores(np.array([self._numbers[lag]]))
                    explained = 0.9 * float(scores.explained[0])
                    if scores.chances[0] < _LUCK / count**2 and explained > floor:
                        best, floor = Addition(tuple(window), explained), explained
        return best

    def _pair(self, scorer: Scorer, among: Ints, floor: float) -> Addition | None:
        """`among` holds candidates' numbers, rising."""
        best = None
        for at, second in enumerate(among[1:].tolist(), 1):
            finer = scorer.beside(self._codes.column(second))
            found, rough = finer.bounds(among[:at]), Scores(np.zeros(second), np.ones(second))
            rough.explained[among[:at]], rough.chances[among[:at]] = found.explained, found.chances
            pair = self._best(finer, rough, len(among) ** 2, floor, (self.names[second],))
            if pair and pair.explained > floor:
                best, floor = pair, pair.explained
        return best

    def far_pair(self, features: Features, fields: Features, target: Floats) -> Features:
        """Two lags of these fields that tell more about the target, however long they are."""
        residuals = centred(target, cells := self.cells(features))
        if not (scorer := self._scorer(cells, residuals)).steps:
            return ()
        lags = (f"lag({field}, {lag})" for lag in range(1, LONGEST_LAG + 1) for field in fields)
        among = [self._numbers[lag] for lag in lags if lag in self._numbers]
        among = among[: int(np.sqrt(4 * _PAIR_WORK / max(scorer.steps, len(target) / 4)))]
        pair = self._pair(scorer, np.sort(among), 0)
        return pair.features if pair else ()

    def deciding(self, features: Features, target: Floats) -> Features:
        """Adds the feature that tells most about *differences* between actions, if one does."""
        cells = self.cells(features)
        residuals, states = centred(target, cells), self.cells(features, np.zeros_like(cells))
        scorer = self._scorer(cells, residuals)
        rough = self._bounds(scorer, self._about(cells, residuals))
        scores = scorer.scores(which := np.flatnonzero(rough.chances < _FAINT))
        is_clear = scores.chances <= _LUCK / len(self.names)
        which = which[is_clear]
        contrast = (
            scores.explained[is_clear] - self._scorer(states, residuals).scores(which).explained
        )
        if contrast.max(initial=0) <= 0:
            return features
        return (*features, self.names[which[contrast.argmax()]])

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
