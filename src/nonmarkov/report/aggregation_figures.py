"""Draws the second paper's bounds, and the states that aggregation really occupies."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from nonmarkov.api.aggregation_experiments import AggregationExperiment
from nonmarkov.report.text import lines

_KINDS = {False: ("Flat", "C0"), True: ("Binary", "C1")}
_TRACED_ACTIONS = 8


@lines.register
def _experiment(experiment: AggregationExperiment) -> Iterator[str]:
    flat, binary = (each for each in experiment.occupancies if each.actions == _TRACED_ACTIONS)
    yield (
        f"Aggregation of {experiment.model_states:,} states and {flat.actions} actions, losing at "
        f"most {experiment.epsilon:.3g}: flat keeps {flat.states:,}, binary {binary.states:,}."
    )


def aggregation_figures(experiment: AggregationExperiment) -> dict[str, Figure]:
    return {
        "aggregation-bounds": _bounds_figure(experiment),
        "aggregation-states": _states_figure(experiment),
    }


def _bounds_figure(experiment: AggregationExperiment) -> Figure:
    bounds = experiment.bounds
    actions = [2**each.digits for each in bounds]
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.subplots()
    for name, label, style in (
        ("theorem_5_2", "Flat, Theorem 5.2", "C0o-"),
        ("theorem_5_3", "Binary, Theorem 5.3", "C1s-"),
        ("equation_22", "Binary, equation 22", "k:"),
    ):
        axes.plot(actions, [getattr(each, name) for each in bounds], style, label=label, ms=4)
    axes.set_xscale("log", base=2)
    axes.set(
        title=f"States that are enough for any process, {_settings(experiment)}",
        xlabel="Actions",
        ylabel="log₁₀ of the bound, itself on a log scale",
        yscale="log",
    )
    axes.legend()
    return figure


def _states_figure(experiment: AggregationExperiment) -> Figure:
    figure = Figure(figsize=(10, 4.5), layout="constrained")
    by_actions, by_loss = figure.subplots(1, 2, sharey=True)
    for binary, (label, colour) in _KINDS.items():
        own = [each for each in experiment.occupancies if each.binary == binary]
        actions = [each.actions for each in own]
        by_actions.plot(actions, [each.states for each in own], "o-", color=colour, label=label)
        if binary:
            lifted = [each.lifted_states for each in own]
            by_actions.plot(actions, lifted, ":", color=colour, label="Binary, lifted policy")
        trials = next(each.trials for each in own if each.actions == _TRACED_ACTIONS)
        by_loss.plot([t.loss for t in trials], [t.states for t in trials], ".", color=colour)
    by_actions.axhline(experiment.model_states, color="0.5", linewidth=0.8, label="No aggregation")
    by_actions.set_xscale("log", base=2)
    by_actions.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    by_actions.set(
        title="The coarsest grid that loses at most ε",
        xlabel="Actions",
        ylabel="Occupied states",
        yscale="log",
    )
    by_actions.legend(loc="lower right")
    by_loss.axvline(experiment.epsilon, color="0.3", linestyle="--", linewidth=0.8, label="ε")
    by_loss.set_xscale("symlog", linthresh=experiment.epsilon / 10)
    by_loss.set_xlim(0, 1.5 * by_loss.dataLim.x1)
    by_loss.set(title=f"Every grid tried, for {_TRACED_ACTIONS} actions", xlabel="Measured loss")
    by_loss.legend()
    figure.suptitle(
        f"Aggregating random MDPs of {experiment.model_states:,} states, {_settings(experiment)}"
    )
    return figure


def _settings(experiment: AggregationExperiment) -> str:
    return f"γ = {experiment.gamma:g}, ε = {experiment.epsilon:.3g}"
