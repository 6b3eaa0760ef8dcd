"""`dubito predict`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dubito.cli.options import DataFile, Level, ModelFile
from dubito.cli.output import check_output
from dubito.common import checks


def predict(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A file to write. By default, print the CSV.")
    ] = None,
    level: Level = 0.9,
    only_predictions: Annotated[
        bool, Option("--only-predictions", help="Leave the input columns out.")
    ] = False,
) -> None:
    """Predict each row of a table, with its uncertainty."""
    from dubito.estimators.loading import load
    from dubito.evaluation.predictions import beside, prediction_table
    from dubito.tables.reader import read_table
    from dubito.tables.writer import write_table

    checks.fraction("--level", level)
    if output:
        check_output(output, data, model)
    estimator, frame = load(model), read_table(data)
    predictions = prediction_table(estimator, frame, level)
    write_table(predictions if only_predictions else beside(frame, predictions), output)
