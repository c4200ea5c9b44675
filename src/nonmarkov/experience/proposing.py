"""Reads a batch, and proposes state maps that are worth trying.

Three targets point to three kinds of memory. The next reward shows what decides pay. The
one-step value shows what decides where an action leads. The whole return shows what decides a
reward that comes much later.
"""

from collections.abc import Iterator

from nonmarkov.experience.batch import Batch
from nonmarkov.experience.cutting import recut
from nonmarkov.experience.fitting import Replay
from nonmarkov.experience.scoring import centred
from nonmarkov.experience.selecting import MOST_FEATURES, Features, Selector, spec_of
from nonmarkov.experience.shrinking import coarser
from nonmarkov.progress import Deadline

_VALUE_ROUNDS = 3


def for_rewards(selector: Selector, seen: Features) -> Iterator[Features]:
    """`seen` is the last observation's features."""
    rewards = selector.batch.rewards
    found = selector.plainer(_last(selector.grow((), rewards), ()), rewards)
    if is_explained := selector.explains(found, rewards):
        found = coarser(selector, found, rewards, keep=seen)
    else:
        found = recut(selector, found, rewards)
    yield found
    yield joined(seen, found)
    if not is_explained:
        yield _last(selector.grow(seen, rewards), seen)


def for_values(selector: Selector, features: Features, gamma: float) -> Iterator[Features]:
    """The values change with each feature that is added, so they are fitted again."""
    batch = selector.batch
    for turn in range(_VALUE_ROUNDS):
        if len(features) >= 2 * MOST_FEATURES:
            return
        replay = Replay.of(batch, spec_of(features).bind(batch.interface))
        target = replay.targets(replay.q(gamma), gamma)
        addition = selector.addition(selector.cells(features), target, pairs=turn == 0)
        if addition is None:
            return
        yield (features := joined(features, addition.features))


def for_returns(
    random: Batch, seen: Features, gamma: float, deadline: Deadline
) -> Iterator[Features]:
    """`random` must hold uniformly random play, in which an action foretells no later one."""
    # How much of the episode is left sways the return, and tells nothing about what to do.
    returns = centred(random.returns_to_go(gamma), random.ages)
    selector = Selector(random, deadline)
    for start in ((), seen):
        if found := selector.deciding(start, returns):
            yield found
    yield _last(selector.grow(seen, returns), seen)


def joined(features: Features, others: Features) -> Features:
    return tuple(dict.fromkeys((*features, *others)))


def _last(sets: Iterator[Features], default: Features) -> Features:
    return [default, *sets][-1]
