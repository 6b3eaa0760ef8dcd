"""`dubito update`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dubito.cli.options import DataFile, ModelFile, Reading
from dubito.cli.output import check_output


def update(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The new model file. By default MODEL-updated.dubito."),
    ] = None,
    *,
    reading: Reading,
) -> None:
    """Learn from new rows, without the old ones. This approximates a refit on all of them."""
    from dubito.cli.reading import Table
    from dubito.estimators.base import fitted_of
    from dubito.estimators.loading import load

    output = output or model.with_name(f"{model.stem}-updated.dubito")
    check_output(output, data)
    estimator, table = load(model), Table(data, reading)
    rows = table.rows_for(fitted_of(estimator))
    estimator.set_params(verbose=True).update(*rows).set_params(verbose=False).save(output)
    print(estimator.diagnostics_)
    print(f"Saved {output}, which has now seen {fitted_of(estimator).rows:,} rows.")
