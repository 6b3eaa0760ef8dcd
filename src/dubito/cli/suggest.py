"""`dubito suggest`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dubito.cli.options import Level, ModelFile, Reading
from dubito.cli.output import check_output


def suggest(
    model: ModelFile,
    candidates: Annotated[
        Path, Argument(metavar="CANDIDATES", help="A table of rows to choose from.")
    ],
    n: Annotated[int, Option("-n", help="How many rows to choose.")] = 5,
    goal: Annotated[str, Option(help="maximize, minimize or learn.")] = "maximize",
    output: Annotated[Path | None, Option("--output", "-o", help="A file to write.")] = None,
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
