"""Extreme state aggregation and its bounds, as text."""

import math
from collections.abc import Iterator

from nonmarkov.planning.aggregation.bounds import StateBounds
from nonmarkov.planning.aggregation.result import Aggregation
from nonmarkov.report.text import columns, counted, lines, number, span


def _power(exponent: float | None) -> str:
    if exponent is None:
        return "none at gamma = 0"
    return f"10^{exponent:.3f}" if exponent < 1e9 else f"10^({exponent:.4g})"


@lines.register
def _aggregation(result: Aggregation) -> Iterator[str]:
    kind, theorem = ("Binary", "5.3") if result.binary else ("Flat", "5.2")
    how = {
        "measured": f"chosen from {counted(len(result.trials), 'width')} measured",
        "theorem": "the theorem's",
        "given": "as given",
    }
    yield (
        f"{kind} aggregation at gamma = {result.gamma:g}: {counted(result.states, 'state')}, in "
        f"cells of width {result.width:.3g} ({how[result.grid]})."
    )
    loss = number(result.loss) if result.nodes is None else span(result.loss_interval)
    rows = [("The agent's exact value", number(result.value)), ("Loss from the start", loss)]
    if result.worst_loss is not None:
        rows.append(("Worst loss from any state", number(result.worst_loss)))
        rows.append(("The theorem's bound on that", number(result.loss_bound)))
    yield from columns(rows, "<>")
    yield (
        f"The loss is {'' if result.converged else 'not shown to be '}within epsilon = "
        f"{result.epsilon:g}."
    )
    yield (
        f"Theorem {theorem} needs at most {_power(result.log10_bound)} states for that, given "
        f"exact values and cells of width {result.theorem_width:.3g}."
    )
    if result.binary:
        yield f"Lifted to whole actions, the agent has {counted(result.lifted_states, 'state')}."
    if result.nodes is not None:
        yield (
            f"It tracks {counted(result.nodes, 'belief')}, where Q* is known to within "
            f"{result.q_error:.2g}."
        )


@lines.register
def _bounds(result: StateBounds) -> Iterator[str]:
    yield (
        f"States that are enough to lose at most {result.epsilon:g}, at gamma = {result.gamma:g}, "
        f"with rewards in a range of {result.reward_range:g} and actions of "
        f"{counted(result.digits, 'binary digit')}:"
    )
    flat = _power(result.theorem_5_2)
    if result.theorem_5_2 == math.inf:
        flat = f"10^({_power(result.log10_actions + math.log10(result.log10_cells_per_action))})"
    rows = [
        ("Flat, Theorem 5.2", flat),
        ("Binary, Theorem 5.3", _power(result.theorem_5_3)),
        ("Binary, equation 22 (the tightest)", _power(result.equation_22)),
        ("Binary, equation 25 (for gamma near 1)", _power(result.equation_25)),
    ]
    yield from columns(rows, "<")
