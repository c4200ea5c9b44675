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
    from nonmarkov.report.folder import held_folder, write_text

    with held_folder(out, resume=False, identity={}):
        convergence = convergence_experiments(gamma, seed)
        figures = {f"figure-{each.figure}": convergence_figure(each) for each in convergence}
        # Digits need a discount.
        aggregation = aggregation_experiment(gamma, seed) if gamma else None
        figures |= aggregation_figures(aggregation) if aggregation else {}
        files = tuple(save_figure(figure, out / f"{name}.png") for name, figure in figures.items())
        result = Reproduction(files, convergence, aggregation)
        write_text(out / "result.json", as_json(result) + "\n")
    show(result, json)
