"""What all results share. The views load only when they are asked for."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nonmarkov.files import atomic_write

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from polars import DataFrame

    from nonmarkov.processes.model import Model
    from nonmarkov.processes.process import Interface


@dataclass(frozen=True, eq=False)
class Origin:
    """The call that made a result."""

    process: str
    """The name of the process."""
    interface: "Interface" = field(repr=False)
    call: str
    """In Python."""
    stand_ins: tuple[str, ...] = ()
    """The names in `call` that stand for objects of the caller's."""
    command: str | None = None
    """Quoted for a shell, if the call came from the command line."""
    was_stopped: bool = False
    is_mdp: bool = False
    model: "Model | None" = field(default=None, repr=False)
    """Kept only if small, and never pickled: to predict a table's limit, or prune a diagram."""
    behaviour: tuple[Any, Any] = field(default=(None, None), repr=False)
    """The `exploration` and `restart` that the table was learned with."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"model": None}


class Result:
    """Text, JSON, a page, a plot and a data frame are views of one result."""

    origin: Origin | None = None

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Writes one self-contained HTML page, and returns its path."""
        from nonmarkov.report.page import as_page

        page = as_page(self).encode()
        with atomic_write(path) as file:
            file.write(page)
        return Path(path)

    def _repr_html_(self) -> str:
        from nonmarkov.report.page import as_fragment

        return as_fragment(self)

    def plot(self) -> "Figure":
        """The charts of the page as a Matplotlib figure, which pyplot knows nothing of."""
        from nonmarkov.report.plots import as_figure

        return as_figure(self)

    def to_frame(self, table: str | None = None) -> "DataFrame":
        """The main table as a Polars frame, or the one named, such as "curve" or "frontier"."""
        from nonmarkov.report.frames import as_frame

        return as_frame(self, table)
