"""The features of the history that a search may try, as text in the spec language.

They follow from the spaces and the batch alone. Each list has its simpler features first.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, combinations, islice, permutations, product, zip_longest

import numpy as np

from nonmarkov.arrays import Floats
from nonmarkov.experience.batch import Batch
from nonmarkov.experience.packing import MOST_CODE
from nonmarkov.processes.column_spaces import Listed, Range
from nonmarkov.processes.spaces import Array, Finite, Group, Interval, Space

LONGEST_LAG = 256
_SHORT_LAG = 8
_LONGEST_PERIOD = 12
_MOST_VALUES = 32
"""A field with more values than this is not compared with each."""
_MOST_UNBINNED = 16
"""A log's column of whole numbers with more values than this is also tried in bins."""
_LONGEST_LABEL = 200
_DEEPEST_PILE = 1024
_BIN_COUNTS = (2, 4, 8)
_GRID_CELLS = 1500
_MOST_GRID_FIELDS = 16
MOST_FIELDS = 256
"""Of each kind, finite and continuous. Later fields are not searched."""


@dataclass(frozen=True)
class Source:
    """A finite field, or a continuous one in bins."""

    text: str
    values: range
    labels: tuple[str, ...] = ()
    """A log's own values, as a spec writes them."""

    @property
    def literals(self) -> Sequence[str | int]:
        return self.labels or self.values


def field_names(space: Space, name: str) -> list[str]:
    if isinstance(space, Group):
        parts = zip(space.keys or range(len(space.parts)), space.parts, strict=True)
        return [text for key, part in parts for text in field_names(part, f"{name}[{key!r}]")]
    if isinstance(space, Array) and space.shape:
        return [f"{name}[{', '.join(map(str, at))}]" for at in np.ndindex(space.shape)]
    return [name]


def finite_sources(space: Space, name: str) -> list[Source]:
    return [
        Source(text, range(field.start, field.start + field.count), _labels(field))
        for text, field in zip(field_names(space, name), space.fields, strict=True)
        if isinstance(field, Finite) and field.count > 1
    ]


def _labels(field: Finite) -> tuple[str, ...]:
    if not isinstance(field, Listed):
        return ()
    values = field.values[: 2 * _MOST_VALUES]
    written = (
        repr(value if type(value) in (int, float) else field.name(at))
        for at, value in enumerate(values)
    )
    return tuple(
        text if len(text) <= _LONGEST_LABEL else str(at) for at, text in enumerate(written)
    )


def _is_measure(text: str, field: Finite | Interval) -> bool:
    """Whether near values are alike. Those of a column called `obs` or `state` need not be."""
    if not isinstance(field, Finite):
        return True
    is_named = text.startswith(("obs['", 'obs["')) and text.casefold() != "obs['state']"
    return isinstance(field, Range) and field.count > _MOST_UNBINNED and is_named


def binned(text: str, samples: Floats, count: int) -> list[Source]:
    """Bins that share the samples evenly, or one for each value if there are few. None if flat."""
    edges = edges_for(samples, count)
    return [Source(f"bins({text}, {edges})", range(len(edges) + 1))] if edges else []


def edges_for(samples: Floats, count: int) -> list[float]:
    samples = samples[np.isfinite(samples)]
    distinct = np.unique(samples)
    if len(distinct) < 2:
        return []
    above = np.arange(1, len(distinct))
    if len(distinct) > count:
        quantiles = np.quantile(samples, np.arange(1, count) / count)
        above = np.unique(np.searchsorted(distinct, quantiles).clip(1, len(distinct) - 1))
    edges = (distinct[above - 1] + distinct[above]) / 2
    gap = np.diff(np.concatenate([distinct[:1], edges, distinct[-1:]])).min()
    digits = 1 - int(np.floor(np.log10(max(gap, 1e-300))))
    return sorted({round(edge, digits) + 0.0 for edge in edges.tolist() if abs(edge) < 2**52})


def measures(batch: Batch, changes: bool = False) -> list[tuple[str, Floats]]:
    """The fields that need bins, or their changes over a step, with samples."""
    seen, fields, rows = batch.interface.observations, batch.rows.fields, batch.before
    found: list[tuple[str, Floats]] = []
    for at, (text, field) in enumerate(zip(field_names(seen, "obs"), seen.fields, strict=True)):
        if _is_measure(text, field) and len(found) < MOST_FIELDS:
            change = (f"{text} - lag({text}, 1)", fields[rows + 1, at] - fields[rows, at])
            start = field.start if isinstance(field, Finite) else 0
            found.append(change if changes else (text, fields[rows, at] + start))
    return found


def grid(
    batch: Batch, changes: bool = False, cells: int = _GRID_CELLS, idle: Container[str] = ()
) -> tuple[str, ...]:
    """The last observation, with its continuous fields in learned bins; and their changes.

    The continuous fields `idle` are left out.
    """
    measured = dict(measures(batch))
    fields = [each for each in measured.items() if each[0] not in idle][:_MOST_GRID_FIELDS]
    fields += measures(batch, changes=True)[:_MOST_GRID_FIELDS] if changes else []
    count = int(np.clip(cells ** (1 / max(len(fields), 1)), 2, 32))
    sources = finite_sources(batch.interface.observations, "obs")
    sources = [source for source in sources if source.text not in measured]
    sources += [source for text, samples in fields for source in binned(text, samples, count)]
    return tuple(source.text for source in sources)


def last_outcome(batch: Batch) -> tuple[str, ...]:
    """The last action, and whether it paid well: enough to repeat what has just worked."""
    paid = binned("reward", batch.rewards, 2) if batch.interface.shows_rewards else []
    return tuple(source.text for source in finite_sources(batch.interface.actions, "action") + paid)


def candidates(batch: Batch, most: int) -> tuple[list[str], list[str]]:
    """Plain features, which are also tried in pairs, and the others. At most `most` in all."""
    interface = batch.interface
    seen = finite_sources(interface.observations, "obs")
    seen = [source for source in seen if max(map(abs, _ends(source))) < MOST_CODE][:MOST_FIELDS]
    present = [source.text for source in seen]
    for changes, count in product((False, True), _BIN_COUNTS):
        for text, samples in measures(batch, changes):
            sources = binned(text, samples, count)
            present += [source.text for source in sources]
            seen += sources if count == _BIN_COUNTS[1] and not changes else []
    done = finite_sources(interface.actions, "action")
    paid = binned("reward", batch.rewards, 4) if interface.shows_rewards else []
    longest = int(batch.lengths.max(initial=1))
    every = seen + done + paid
    plain = chain(present, (each.text for each in done + paid), _plain(every, longest))
    families = [
        _far_lags(seen, longest),
        _far_lags(done, longest // 4),
        chain(_sightings(every), _joint_sightings(seen)),
        _counters(every, longest),
        _lookups(seen, done, paid),
        _piles(seen, done, longest),
    ]
    first = list(dict.fromkeys(islice(plain, most // 2)))
    # The families take turns, so that a wide observation crowds none of them out.
    others = filter(None, chain.from_iterable(zip_longest(*families)))
    rest = dict.fromkeys(islice(others, most - len(first)))
    return first, sorted(rest.keys() - set(first), key=lambda text: (len(text), text))


def _ends(source: Source) -> tuple[int, int]:
    return source.values[0], source.values[-1]


def _events(sources: list[Source]) -> Iterator[tuple[Source, str]]:
    for source in sources:
        if len(source.values) <= _MOST_VALUES:
            yield from ((source, f"{source.text} == {value}") for value in source.literals)


def _last_other(source: Source, event: str) -> str:
    return f"last({source.text}, where={source.text} != {event[len(source.text) + 4 :]})"


def _plain(sources: list[Source], longest: int) -> Iterator[str]:
    yield from (f"first({source.text})" for source in sources)
    for lag in range(1, min(_SHORT_LAG + 1, longest)):
        yield from (f"lag({source.text}, {lag})" for source in sources)
    yield from ("clock % 2", "clock % 3", "min(clock, 1)", "clock")
    for source, event in _events([source for source in sources if len(source.values) <= 8]):
        yield f"min(count({event}), 1)"
        yield f"count({event}) % 2"
        if len(source.values) > 2:
            yield _last_other(source, event)


def _far_lags(sources: list[Source], longest: int) -> Iterator[str]:
    for lag, source in product(range(_SHORT_LAG + 1, min(LONGEST_LAG + 1, longest)), sources):
        yield f"lag({source.text}, {lag})"


def _sightings(sources: list[Source]) -> Iterator[str]:
    for source, event in _events(sources):
        yield f"min(count({event}), 1)"
        yield _last_other(source, event)
    for (marker, event), source in product(_events(sources), sources):
        if source is not marker:
            yield f"last({source.text}, where={event})"
    for source in sources:
        for value in source.literals[2:-1][:_MOST_VALUES]:
            yield f"last({source.text}, where={source.text} < {value})"
            yield f"last({source.text}, where={source.text} >= {value})"
        yield from (f"last({source.text}, where=clock == {step})" for step in range(1, 6))
    for (marker, event), source in product(_events(sources), sources):
        yield f"last(lag({source.text}, 1), where={event})"
        yield f"last({source.text}, where=lag({marker.text}, 1){event[len(marker.text) :]})"
        if source is not marker:
            yield f"first(last({source.text}, where={event}))"


def _joint_sightings(seen: list[Source]) -> Iterator[str]:
    for (one, event), (other, also) in combinations(_events(seen), 2):
        for source in seen if one is not other else ():
            if source is not one and source is not other:
                yield f"last({source.text}, where={event} and {also})"


def _counters(sources: list[Source], longest: int) -> Iterator[str]:
    yield from (f"clock % {period}" for period in range(4, min(_LONGEST_PERIOD + 1, longest)))
    for source in sources:
        yield f"total({source.text})"
        yield from (f"total({source.text}) % {n}" for n in sorted({2, 3, len(source.values)}))
    for _, event in _events(sources):
        yield from (f"count({event})", f"count({event}) % 2", f"count({event}) % 3")
        yield f"min(clock - last(clock, where={event}), 16)"
    for _, event in _events(sources):
        yield from (f"count({event}) % {period}" for period in range(4, _LONGEST_PERIOD + 1))
        yield from (f"min(count({event}), {ceiling})" for ceiling in (2, 3, 5))
    for source, period in product(sources, range(4, _LONGEST_PERIOD + 1)):
        yield f"total({source.text}) % {period}"
    for source in sources:
        for one, other in combinations(source.literals if len(source.values) <= 6 else (), 2):
            yield f"count({source.text} == {one}) - count({source.text} == {other})"


def _lookups(seen: list[Source], done: list[Source], paid: list[Source]) -> Iterator[str]:
    keyed = [
        (key, query)
        for key, query in product(seen + done, repeat=2)
        if key.values == query.values and len(key.values) <= _DEEPEST_PILE
    ]
    for key, query in keyed:
        yield f"tally({key.text}, {query.text})"
    for (key, query), item in product(keyed, seen + done + paid):
        if item is not key:
            yield f"recall({item.text}, {key.text}, {query.text})"
        yield f"recall({item.text}, lag({key.text}, 1), {query.text})"


def _piles(seen: list[Source], done: list[Source], longest: int) -> Iterator[str]:
    """A pile shows the item that it would give up next; one step later, the one it gave up."""
    depth = min(1 << longest.bit_length(), _DEEPEST_PILE)
    signals = sorted(seen, key=lambda source: len(source.values)) + done

    def rules(source: Source) -> Iterator[str]:
        text, values = source.text, source.literals
        for value in values if len(values) <= _MOST_VALUES else ():
            yield f"pop={text} == {value}"
            yield f"pop=lag({text}, 1) == {value}"
            if len(values) > 2:
                yield f"pop=count({text} == {value}) > 0"
        for push, pop in permutations(values if 2 < len(values) <= 4 else (), 2):
            yield f"push={text} == {push}, pop={text} == {pop}"
        # The highest or lowest few values may be commands, and the others items.
        for commands in (2, 3) if 3 < len(values) <= _MOST_VALUES and not source.labels else ():
            for pop in values[-commands:]:
                yield f"push={text} < {values[-commands]}, pop={text} == {pop}"
            for pop in values[:commands]:
                yield f"push={text} >= {values[commands]}, pop={text} == {pop}"

    for signal in signals:
        for rule, item, kind in product(rules(signal), seen, ("stack", "queue")):
            if item is not signal or len(item.values) > 2:
                yield f"{kind}({item.text}, {depth}, {rule})"
                yield f"lag({kind}({item.text}, {depth}, {rule}), 1)"
