"""Groups steps that a fit takes to be alike: those of one state with close fitted values.

The residuals in such a stratum tell how noisy its steps are, and how far off the fit is there.
Both matter where an action steers a rare event. Steps that seldom meet it are the least noisy, so
they should count most; and a small error in its chance is a large one in a value.
"""

import numpy as np

from nonmarkov.arrays import Floats, Ints

_FEWEST_ROWS = 200
_FEWEST_STRATA, _MOST_STRATA = 4, 10
_PRIOR_ROWS = 30
_LEAST_VARIANCE = 1 / 16
"""As a share of the state's."""
_WORTH_WEIGHING = 1.05


class Strata:
    """States with too few steps for strata of their own are pooled."""

    def __init__(self, states: Ints, fitted: Floats) -> None:
        is_common = np.append(np.bincount(states) >= _FEWEST_STRATA * _FEWEST_ROWS, False)
        self._pools = np.cumsum(is_common) * is_common
        self._edges = np.full((self._pools.max() + 1, _MOST_STRATA - 1), np.inf)
        pools = self._pools[states]
        ordered = fitted[np.argsort(pools.astype(np.uint16), kind="stable")]
        for edges, own in zip(
            self._edges, np.split(ordered, np.cumsum(np.bincount(pools))[:-1]), strict=True
        ):
            if (count := min(len(own) // _FEWEST_ROWS, _MOST_STRATA)) > 1:
                edges[: count - 1] = np.sort(own)[np.arange(1, count) * len(own) // count]
        self._fitted, self._of_row = fitted, self._locate(states, fitted)
        self._sizes = self._sums(np.ones(len(states)))

    def _locate(self, states: Ints, fitted: Floats) -> Ints:
        pools = self._pools[np.minimum(states, len(self._pools) - 1)]
        strata = pools * _MOST_STRATA
        for edges in self._edges.T:
            strata += fitted >= edges[pools]
        return np.asarray(strata)

    def _sums(self, values: Floats) -> Floats:
        """[pool, stratum]."""
        sums = np.bincount(self._of_row, values, len(self._edges) * _MOST_STRATA)
        return np.asarray(sums.reshape(-1, _MOST_STRATA), dtype=np.float64)

    def weights(self, residuals: Floats) -> Floats:
        """Inverse variances, with a mean of 1 in each state. All 1 if they would gain little."""
        squares, sizes = self._sums(residuals**2), self._sizes
        rows = np.maximum(sizes.sum(axis=1, keepdims=True), 1)
        usual = squares.sum(axis=1, keepdims=True) / rows
        relative = (squares / np.where(usual > 0, usual, 1) + _PRIOR_ROWS) / (sizes + _PRIOR_ROWS)
        weights = 1 / np.maximum(relative, _LEAST_VARIANCE)
        gains = np.maximum((weights * sizes).sum(axis=1, keepdims=True) / rows, 1e-9)
        if (gains * usual * rows).sum() <= _WORTH_WEIGHING * squares.sum():
            return np.ones(len(residuals))
        return np.asarray((weights / gains).ravel()[self._of_row])

    def calibrated(self, happened: Floats, states: Ints, chances: Floats) -> Floats:
        """Corrects chances by the mean residual of the steps that are like them.

        The best action's chance is the one most likely to be overrated. So, given enough steps,
        it may pass the highest rate that its state has shown only by two standard errors.
        """
        sizes, strata = np.maximum(self._sizes, 1), self._locate(states, chances)
        errors = self._sums(happened - self._fitted) / (sizes + _PRIOR_ROWS)
        rates = self._sums(happened) / sizes
        highest = (rates + 2 * np.sqrt(rates * (1 - rates) / sizes)).max(axis=1).clip(max=1)
        highest[self._sizes.sum(axis=1) < _FEWEST_STRATA * _FEWEST_ROWS] = 1
        corrected = chances + errors.ravel()[strata]
        return np.asarray(corrected.clip(0, highest[strata // _MOST_STRATA]))
