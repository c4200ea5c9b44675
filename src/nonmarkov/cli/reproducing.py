"""`nonmarkov reproduce`."""

from pathlib import Path
from typing import Annotated

import typer

from nonmarkov.cli.common import Json, Seed, app, show


@app.command()
def reproduce(
    out: Annotated[Path, typer.Option(help="A new or empty folder.", metavar="DIR")] = Path(
        "figures"
    ),
    gamma: Annotated[float, typer.Option(help="The discount.")] = 0.9,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Run the papers' experiments and draw their figures."""
    from nonmarkov.api.aggregation_experiments import aggregation_experiment
    from nonmarkov.api.reproducing import convergence_experiments
    from nonmarkov.report.aggregation_figures import aggregation_figures
    from nonmarkov.report.data import as_json
    from nonmarkov.report.figures import Reproduction, convergence_figure, save_figure
    from nonmarkov.report.folder import prepare_folder, write_text

    prepare_folder(out)
    convergence = convergence_experiments(gamma, seed)
    figures = {f"figure-{each.figure}": convergence_figure(each) for each in convergence}
    aggregation = aggregation_experiment(gamma, seed) if gamma else None  # digits need a discount
    figures |= aggregation_figures(aggregation) if aggregation else {}
    files = tuple(save_figure(figure, out / f"{name}.png") for name, figure in figures.items())
    result = Reproduction(files, convergence, aggregation)
    write_text(out / "result.json", as_json(result) + "\n")
    show(result, json)
