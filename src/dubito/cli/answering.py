"""The commands that put a model to use."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dubito.cli.options import DataFile, Level, ModelFile, Reading, written
from dubito.cli.output import check_output
from dubito.common import checks


def predict(
    model: ModelFile,
    data: DataFile,
    output: Annotated[Path | None, written("CSV, xlsx or Parquet.")] = None,
    level: Level = 0.9,
    only_predictions: Annotated[
        bool, Option("--only-predictions", help="Leave the input columns out.")
    ] = False,
    *,
    reading: Reading,
) -> None:
    """Predict each row of a table, with its uncertainty."""
    from dubito.cli.reading import Table
    from dubito.fitted.model_file import load
    from dubito.fitted.predictions import beside, prediction_table
    from dubito.io.files.writer import write_pieces

    checks.fraction("--level", level)
    if output:
        check_output(output, data, model)
    fitted = load(model).fitted

    def predicted(table: Table) -> Any:
        predictions = prediction_table(fitted, table.inputs_for(fitted), level)
        return predictions if only_predictions else beside(table.echo(), predictions)

    write_pieces(map(predicted, Table.pieces(data, reading)), output)


def suggest(
    model: ModelFile,
    candidates: Annotated[
        Path, Argument(metavar="CANDIDATES", help="A table of rows to choose from.")
    ],
    n: Annotated[int, Option("-n", help="How many rows to choose.")] = 5,
    goal: Annotated[str, Option(help="maximize, minimize or learn.")] = "maximize",
    output: Annotated[Path | None, written("CSV, xlsx or Parquet.")] = None,
    level: Level = 0.9,
    *,
    reading: Reading,
) -> None:
    """Pick a varied batch of rows to measure next, and print them with their predictions."""
    from dubito.cli.reading import Table
    from dubito.fitted.model_file import load
    from dubito.fitted.predictions import beside, prediction_table
    from dubito.fitted.suggesting import suggest
    from dubito.io.files.writer import write_table

    if output:
        check_output(output, candidates, model)
    fitted, table = load(model).fitted, Table(candidates, reading)
    inputs = table.inputs_for(fitted)
    rows = suggest(fitted, fitted.schema.encode(inputs), n, goal)
    predictions = prediction_table(fitted, inputs.iloc[rows], level)
    predictions = predictions.assign(row=rows + 1)
    write_table(beside(table.echo().iloc[rows], predictions), output)
