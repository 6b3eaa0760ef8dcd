"""`dubito fit`."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from dubito.cli.options import DataFile, Problem, Reading, Settings
from dubito.cli.output import check_output
from dubito.cli.running import say
from dubito.common import checks


def fit(
    data: DataFile,
    problem: Problem,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="The model file. By default DATA's name, ending .dubito."),
    ] = None,
    *,
    settings: Settings,
    reading: Reading,
) -> None:
    """Fit a model to a table, and save it."""
    from dubito.cli.problem import pose
    from dubito.cli.reading import Table

    stem = Path(data.name.removesuffix(".gz")).stem
    output = output or Path(f"{'model' if stem == '-' else stem}.dubito")
    check_output(output, data)
    model, inputs, y = pose(Table(data, reading), problem, settings)
    say(
        f"Fitting {checks.listing(problem.target)} on {checks.counted(len(inputs), 'row')} and "
        f"{checks.counted(inputs.shape[1], 'input column')}."
    )
    began = time.perf_counter()
    model.set_params(verbose=True).fit(inputs, y).set_params(verbose=False)
    model.save(output)
    print(model.diagnostics_)
    print(f"Saved {output} after {time.perf_counter() - began:.1f} s.")
