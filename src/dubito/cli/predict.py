"""`dubito predict`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from dubito.cli.options import DataFile, Level, ModelFile, Reading
from dubito.cli.output import check_output
from dubito.common import checks


def predict(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A CSV, xlsx or Parquet file to write.")
    ] = None,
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
