"""`dubito report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dubito.cli.options import DataFile, Level, ModelFile, Reading
from dubito.cli.output import check_output


def report(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The page. By default MODEL's name, ending .html."),
    ] = None,
    level: Level = 0.9,
    *,
    reading: Reading,
) -> None:
    """Write one HTML page that shows and explains how a model does on a table."""
    from dubito.cli.reading import Table
    from dubito.estimators.base import fitted_of
    from dubito.estimators.loading import load
    from dubito.report.page import write_report

    output = output or model.with_suffix(".html")
    check_output(output, data, model)
    estimator, table = load(model), Table(data, reading)
    write_report(output, estimator, *table.rows_for(fitted_of(estimator)), level)
    print(f"Wrote {output}.")
