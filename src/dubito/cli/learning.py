"""The commands that write a model: fit, update, calibrate and export."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from dubito.cli.effect import print_effects
from dubito.cli.options import DataFile, Level, ModelFile, Problem, Reading, Settings, written
from dubito.cli.running import check_output, on_cluster, say, without_diagnostic_warnings
from dubito.common import checks


def fit(
    data: DataFile,
    problem: Problem,
    output: Annotated[Path | None, written("By default DATA's name, ending .dubito.")] = None,
    checkpoint: Annotated[
        Path | None, Option(help="Save the run here as it goes, and resume from it.")
    ] = None,
    *,
    settings: Settings,
    reading: Reading,
) -> None:
    """Fit a model to a table, and save it."""
    from dubito.cli.problem import prepare_fit
    from dubito.cli.reading import Table

    stem = Path(data.name.removesuffix(".gz")).stem
    output = output or Path(f"{'model' if stem == '-' else stem}.dubito")
    check_output(output, data)
    if checkpoint and checkpoint.resolve() == output.resolve():
        raise ValueError("The checkpoint and the model need different files. Rename one.")
    model, inputs, y = prepare_fit(Table(data, reading, problem.target), problem, settings)
    if problem.time and "time" not in (model.roles or {}):
        names = checks.listing(problem.time)
        raise ValueError(f"--time names {names}, which is a target or dropped as well.")
    say(
        f"Fitting {checks.listing(problem.target)} on {checks.counted(len(inputs), 'row')} and "
        f"{checks.counted(inputs.shape[1], 'input column')}."
    )
    began = time.perf_counter()
    with on_cluster(settings.scheduler), without_diagnostic_warnings():
        model.set_params(verbose=True, checkpoint=checkpoint).fit(inputs, y)
    model.set_params(verbose=False).save(output)
    print(model.diagnostics_)
    if problem.treatment:
        print_effects(model.effect(), "all training rows", 0.9)
    print(f"Saved {output} after {time.perf_counter() - began:.1f} s.")


def update(
    model: ModelFile,
    data: DataFile,
    output: Annotated[Path | None, written("By default MODEL-updated.dubito.")] = None,
    *,
    reading: Reading,
) -> None:
    """Update a model with new rows, without the old ones.

    The result approximates a refit on all the rows.
    """
    from dubito.cli.reading import Table, names_in
    from dubito.estimators.base import fitted_of
    from dubito.estimators.loading import load

    output = output or model.with_name(f"{model.stem}-updated.dubito")
    check_output(output, data)
    estimator = load(model)
    table = Table(data, reading, names_in(fitted_of(estimator)))
    rows = table.rows_for(fitted_of(estimator))
    with without_diagnostic_warnings():
        estimator.set_params(verbose=True).update(*rows)
    estimator.set_params(verbose=False).save(output)
    print(estimator.diagnostics_)
    print(f"Saved {output}, which has now seen {fitted_of(estimator).rows:,} rows.")


def calibrate(
    model: ModelFile,
    data: DataFile,
    output: Annotated[Path | None, written("By default MODEL-calibrated.dubito.")] = None,
    *,
    reading: Reading,
) -> None:
    """Calibrate intervals or class sets on held-out rows.

    Split conformal prediction guarantees their coverage. The fit must not have seen these rows.
    """
    from dubito.cli.reading import Table, names_in
    from dubito.estimators.base import fitted_of
    from dubito.estimators.loading import load

    output = output or model.with_name(f"{model.stem}-calibrated.dubito")
    check_output(output, data)
    estimator = load(model)
    inputs, y = Table(data, reading, names_in(fitted_of(estimator))).rows_for(fitted_of(estimator))
    estimator.calibrate(inputs, y).save(output)
    print(f"Saved {output}, calibrated on {checks.counted(len(y), 'row')}.")


def export(
    model: ModelFile,
    output: Annotated[Path | None, written("By default MODEL's name, ending .onnx.")] = None,
    level: Level = 0.9,
    outputs: Annotated[
        str | None, Option(help="Compute only these, such as mean or lower,upper.")
    ] = None,
    float32: Annotated[bool, Option("--float32", help="Take and give numbers in float32.")] = False,
) -> None:
    """Write a model as an ONNX graph.

    The graph takes the raw columns and returns predictions, in any ONNX runtime.
    """
    from dubito.persistence.export import export
    from dubito.persistence.model_file import load

    output = output or model.with_suffix(".onnx")
    check_output(output, model)
    names = None if outputs is None else [name.strip() for name in outputs.split(",")]
    export(load(model).fitted, output, level, names, "float32" if float32 else "float64")
    print(f"Wrote {output}.")
