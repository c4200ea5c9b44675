"""What a check and a search return when there are no tables."""

from dataclasses import dataclass, field

from nonmarkov.checking.result import Verdict
from nonmarkov.discovery.result import Discovery


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledVerdict(Verdict):
    """From data, which can show that Q* is not uniform, but never that it is.

    The witness's values are a reward plus the value of the next state, averaged over the histories
    that agree with each in `feature`. Its intervals are 95% confidence intervals, and may overlap.
    """

    level: float
    steps: int
    detectable: float
    """How large an effect could have been missed. Suppose that one of the features tried splits
    every state in two even halves, whose values differ by this much. The test would find that
    about 4 times in 5. It may well miss a larger gap that is confined to rare histories."""
    feature: str | None = None
    """What the state lacks, as a spec."""
    gain: float | None = None
    """The value of an agent trained with `feature`, less that of one trained without."""
    gain_interval: tuple[float, float] | None = None
    """A 95% confidence interval for that, from fresh episodes of those two agents."""


@dataclass(frozen=True, eq=False, kw_only=True)
class SampledDiscovery(Discovery):
    """Found without tables. `value` is estimated from fresh episodes.

    The frontier's other values come from the episodes that guided the search. `converged` says
    that more data had stopped changing the agent, which proves nothing.
    """

    interval: tuple[float, float]
    """A 95% confidence interval for `value`."""
    episode_return: float | None
    memoryless_value: float | None
    steps: int
    verdict: SampledVerdict | None = field(default=None, repr=False, metadata={"json": False})
    """On the state that the search started from, if `solve` asked for it."""
