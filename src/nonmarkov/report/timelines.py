"""A witness as two short timelines, which keep the steps at which the histories differ."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from nonmarkov.checking.result import Timeline, Verdict
from nonmarkov.experience.results import SampledVerdict
from nonmarkov.processes.process import Interface
from nonmarkov.report.words import label, margins, name_of, number, span

_KEPT_AT_EACH_END = 2
_KEPT_OF_A_RECORDING = 6
_MOST_DIFFERENCES = 4


class Step(NamedTuple):
    action: str | None
    """None at the start."""
    observation: str | None
    reward: float | None
    acts_otherwise: bool = False
    """Than the other history, counting back from their ends."""
    sees_otherwise: bool = False
    skipped: int = 0
    """How many steps were left out before this one."""


class Line(NamedTuple):
    steps: list[Step]
    worth: str


@dataclass(frozen=True)
class Contrast:
    lead: str
    action: str
    lines: tuple[Line, Line]
    is_compared: bool
    """Whether the steps say where the histories differ."""


def verdict_of(result: Any) -> Verdict | None:
    return result if isinstance(result, Verdict) else getattr(result, "verdict", None)


def steps_of(history: Timeline, interface: Interface | None) -> list[Step]:
    seen, done = (interface.observations, interface.actions) if interface else (None, None)
    actions = [None, *(name_of(done, action) for action in history.actions)]
    rewards = [None, *(history.rewards or [None] * len(history))]
    first, *later = history.observations
    observations = [None if first is None else name_of(seen, first)]
    observations += [name_of(seen, each) for each in later]
    return list(map(Step, actions, observations, rewards))


def interface_of(result: Any) -> Interface | None:
    if result.origin is not None:
        return result.origin.interface  # type: ignore[no-any-return]
    return agent.state.interface if (agent := getattr(result, "agent", None)) else None


def contrast_of(result: Any) -> Contrast | None:
    if (verdict := verdict_of(result)) is None or (witness := verdict.witness) is None:
        return None
    state, action = label(witness.state_name), label(witness.action_name)
    is_sampled = isinstance(verdict, SampledVerdict)
    both = [steps_of(history, interface_of(result)) for history in witness.histories]
    low, high = (
        Line(
            # Recorded histories also differ in much that does not matter.
            _shortened(steps, _KEPT_AT_EACH_END * _has_start(history), _KEPT_OF_A_RECORDING),
            margins(ends),
        )
        if is_sampled
        else Line(
            _shortened(_compared(steps, other), _KEPT_AT_EACH_END, _KEPT_AT_EACH_END),
            span(ends) if ends[1] - ends[0] > verdict.tolerance else number(value),
        )
        for history, steps, other, ends, value in zip(
            witness.histories, both, both[::-1], witness.intervals, witness.values, strict=True
        )
    )
    lead = f"Both of these histories end in state {state}, but action {action} differs in worth"
    if is_sampled:
        lows, highs = zip(*witness.intervals, strict=True)
        differs = "differs" if max(lows) > min(highs) else "may differ"
        lead = (
            f"In state {state}, the worth of action {action} (95% intervals) {differs} between "
            "histories like these"
        )
    return Contrast(lead, action, (low, high), not is_sampled)


def _has_start(history: Timeline) -> bool:
    """A very long recording is kept only from some step on."""
    return history.text.startswith("start")


def _compared(steps: list[Step], other: list[Step]) -> list[Step]:
    facing = ([Step(None, None, None)] * len(steps) + other)[-len(steps) :]
    return [
        own._replace(
            acts_otherwise=own.action not in (None, its.action),
            sees_otherwise=own.observation not in (None, its.observation)
            or own.reward not in (None, its.reward),
        )
        for own, its in zip(steps, facing, strict=True)
    ]


def _shortened(steps: list[Step], first: int, last: int) -> list[Step]:
    places = range(len(steps))
    differing = [at for at in places if steps[at].acts_otherwise or steps[at].sees_otherwise]
    kept = {*places[:first], *differing[-_MOST_DIFFERENCES:], *places[-last:]}
    kept |= {at + 1 for at in kept if at + 2 in kept}  # A gap of one step saves nothing.
    shown = sorted(kept)
    return [
        steps[at]._replace(skipped=at - before - 1)
        for before, at in zip([-1, *shown], shown, strict=False)
    ]
