"""Draws the papers' figures."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from nonmarkov.api.aggregation_experiments import AggregationExperiment
from nonmarkov.api.reproducing import Convergence
from nonmarkov.files import atomic_write
from nonmarkov.report.text import lines


@dataclass(frozen=True)
class Reproduction:
    files: tuple[str, ...]
    convergence: tuple[Convergence, ...]
    aggregation: AggregationExperiment | None


@lines.register
def _reproduction(result: Reproduction) -> Iterator[str]:
    for each in result.convergence:
        yield (
            f"Figure {each.figure}, {each.name}: the mean of {each.learning.runs} runs is within "
            f"{each.error:.2g} of Q* after {each.learning.steps:,} steps."
        )
    yield from lines(result.aggregation) if result.aggregation else ()
    yield from (f"Wrote {file}" for file in result.files)


def save_figure(figure: Figure, path: Path) -> str:
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=150)
    return str(path)


def convergence_figure(experiment: Convergence) -> Figure:
    learning, state_map = experiment.learning, experiment.learning.agent.state
    assert learning.curve.q is not None
    first = np.broadcast_to(experiment.first_q, learning.curve.q[:, :1].shape)
    tables, steps = np.concatenate([first, learning.curve.q], axis=1), [0, *learning.curve.steps]
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for (state, action), truth in np.ndenumerate(experiment.q_star):
        runs = tables[:, :, state, action]
        label = f"q({state_map.name(state)}, {state_map.interface.actions.name(action)})"
        (line,) = axes.plot(steps, runs.mean(axis=0), label=label)
        low, high = np.quantile(runs, [0.1, 0.9], axis=0)
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        axes.axhline(truth, color="0.3", linestyle="--", linewidth=0.8, zorder=0)
    axes.set(
        title=f"Figure {experiment.figure}: {experiment.name}, γ = {learning.gamma:g}",
        xlabel=f"Steps\nMean of {learning.runs} runs, with the middle 80% shaded. Dashed: Q*.",
        ylabel="Action value",
    )
    figure.legend(loc="outside right center")
    return figure
