"""Extreme state aggregation and its bounds, in words."""

import math

from nonmarkov.counting import counted
from nonmarkov.planning.aggregation.bounds import StateBounds
from nonmarkov.planning.aggregation.result import Aggregation
from nonmarkov.report.answers import CERTAINTY, COST, Amount, Answer, answer
from nonmarkov.report.words import number, span


def _power(exponent: float | None) -> str:
    if exponent is None:
        return "none at gamma = 0"
    return f"10^{exponent:.3f}" if exponent < 1e9 else f"10^({exponent:.4g})"


@answer.register
def _aggregation(result: Aggregation) -> Answer:
    kind, theorem = ("Binary", "5.3") if result.binary else ("Flat", "5.2")
    how = {
        "measured": f"chosen from {counted(len(result.trials), 'width')} measured",
        "theorem": "the theorem's",
        "given": "as given",
    }
    size = f"The cells have a width of {result.width:.3g} ({how[result.grid]})."
    if result.binary:
        size += f" Lifted to whole actions, the agent has {counted(result.lifted_states, 'state')}."
    points = {
        "How fine is the grid?": size,
        COST: f"The loss is {'' if result.converged else 'not shown to be '}within epsilon = "
        f"{result.epsilon:g}.",
        "What does the theory allow?": f"Theorem {theorem} needs at most "
        f"{_power(result.log10_bound)} states for that, given exact values and cells of width "
        f"{result.theorem_width:.3g}.",
    }
    if result.nodes is not None:
        points[CERTAINTY] = (
            f"The agent tracks {counted(result.nodes, 'belief')}, where Q* is known to within "
            f"{result.q_error:.2g}."
        )
    loss = number(result.loss) if result.nodes is None else span(result.loss_interval)
    amounts = [
        Amount("The agent's exact value", number(result.value)),
        Amount("Loss from the start", loss),
    ]
    if result.worst_loss is not None:
        amounts.append(Amount("Worst loss from any state", number(result.worst_loss)))
        amounts.append(Amount("The theorem's bound on that", number(result.loss_bound)))
    return Answer(
        f"{kind} aggregation keeps {counted(result.states, 'state')}.",
        points,
        tuple(amounts),
        f"At gamma = {result.gamma:g}",
    )


@answer.register
def _bounds(result: StateBounds) -> Answer:
    flat = _power(result.theorem_5_2)
    if result.theorem_5_2 == math.inf:
        flat = f"10^({_power(result.log10_actions + math.log10(result.log10_cells_per_action))})"
    return Answer(
        f"At gamma = {result.gamma:g}, with rewards in a range of {result.reward_range:g} and "
        f"actions of {counted(result.digits, 'binary digit')}.",
        amounts=(
            Amount("Flat, Theorem 5.2", flat),
            Amount("Binary, Theorem 5.3", _power(result.theorem_5_3)),
            Amount("Binary, equation 22 (the tightest)", _power(result.equation_22)),
            Amount("Binary, equation 25 (for gamma near 1)", _power(result.equation_25)),
        ),
        caption=f"States that are enough to lose at most {result.epsilon:g}",
    )
