"""The commands that predict or explain the rows of a table, or choose the rows to measure next."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dubito.cli import options
from dubito.cli.options import By, Costs, DataFile, Level, Levels, ModelFile, Outcome, Reading
from dubito.cli.running import check_output, say
from dubito.common import checks, notes

if TYPE_CHECKING:
    from dubito.prediction.fitted import Fitted

Output = Annotated[Path | None, options.written("It may be CSV, xlsx or Parquet.")]
Count = Annotated[int, Option("-n", help="How many rows to choose.")]
Goals = Annotated[
    list[str] | None,
    Option(help="maximize (the default), minimize, learn or a number; or TARGET=GOAL, repeated."),
]
Measured = Annotated[Path | None, Option(metavar="DATA", help="Rows that are already measured.")]
Pending = Annotated[Path | None, Option(metavar="DATA", help="Rows whose results are awaited.")]


def _repeated(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=f"{text} May be repeated.")


def predict(
    model: ModelFile,
    data: DataFile,
    output: Output = None,
    level: Levels = None,
    only_predictions: Annotated[
        bool, Option("--only-predictions", help="Leave the input columns out.")
    ] = False,
    quantiles: Annotated[list[str] | None, _repeated("Q,Q", "Quantiles, such as 0.1,0.5.")] = None,
    above: Annotated[list[str] | None, _repeated("V", "Add P(target > V).")] = None,
    below: Annotated[list[str] | None, _repeated("V", "Add P(target < V).")] = None,
    cost: Costs = None,
    per_class: Annotated[
        bool, Option("--per-class", help="Give prediction sets class-conditional coverage.")
    ] = False,
    total: Annotated[
        bool, Option("--total", help="Predict the sum over rows, or each class's count.")
    ] = False,
    by: By = None,
    *,
    reading: Reading,
) -> None:
    """Predict each row of a table, with its uncertainty."""
    from dubito.cli.reading import Table, names_in
    from dubito.explain.drift import Batch
    from dubito.explain.totals import total_table
    from dubito.io.files.writer import write_pieces
    from dubito.persistence.model_file import load
    from dubito.prediction.table import ExtraColumns, beside, prediction_table

    def numbers(flag: str, texts: list[str] | None) -> dict[str, float]:
        return {text.strip(): options.number(flag, text) for text in texts or []}

    extra = ExtraColumns(
        numbers("--quantiles", quantiles and ",".join(quantiles).split(",")),
        numbers("--above", above),
        numbers("--below", below),
        options.costs(cost),
        bool(level),
        per_class,
    )
    for flag, probabilities in (
        ("--level", level or []),
        ("--quantiles", extra.quantiles.values()),
    ):
        for probability in probabilities:
            checks.fraction(flag, probability)
    check_output(output, data, model)
    if (by and not total) or (total and (any(extra[:4]) or per_class or len(level or []) > 1)):
        raise ValueError("--by needs --total, which takes one --level and no other columns.")
    fitted, batch = load(model).fitted, Batch()

    def predicted(table: Table) -> Any:
        inputs = batch.add(table.inputs_for(fitted))
        predictions = prediction_table(fitted, inputs, level or [0.9], extra)
        return predictions if only_predictions else beside(table.echo(), predictions)

    if total:
        table = Table(data, reading, names_in(fitted))
        labels = table.labels(by)
        given = batch.add(table.inputs_for(fitted)), labels, (level or [0.9])[0]
        write_pieces([total_table(fitted, *given)], output)
    else:
        write_pieces(map(predicted, Table.pieces(data, reading, names_in(fitted))), output)
    batch.tell(fitted)


def forecast(
    model: ModelFile,
    horizon: Annotated[int, Option(min=1, help="How many time steps to forecast.")] = 12,
    future: Annotated[
        Path | None, Option(metavar="DATA", help="The other inputs at the future times.")
    ] = None,
    output: Output = None,
    level: Levels = None,
    *,
    reading: Reading,
) -> None:
    """Forecast the time steps after the training rows."""
    from dubito.cli.reading import Table, names_in
    from dubito.forecast.future import future_rows, labelled
    from dubito.io.files.writer import write_table
    from dubito.persistence.model_file import load
    from dubito.prediction.table import ExtraColumns, prediction_table

    for probability in level or []:
        checks.fraction("--level", probability)
    check_output(output, model, future)
    fitted = load(model).fitted
    given = future and Table(future, reading, names_in(fitted)).inputs_for(fitted, some=True)
    rows = future_rows(fitted, horizon, given)
    predictions = prediction_table(fitted, rows, level or [0.9], ExtraColumns(sets=bool(level)))
    write_table(labelled(fitted, rows, predictions), output)


def explain(
    model: ModelFile,
    data: DataFile,
    output: Output = None,
    background: Annotated[
        Path | None, Option(metavar="DATA", help="The reference rows of the Shapley values.")
    ] = None,
    outcome: Outcome = None,
    level: Level = 0.9,
    *,
    reading: Reading,
) -> None:
    """Split each prediction into the inputs' contributions.

    The contributions are Shapley values, with credible intervals.
    """
    import pandas as pd

    from dubito.cli.reading import Table, names_in
    from dubito.explain import shapley
    from dubito.io.files.writer import write_table
    from dubito.io.frames import distinct
    from dubito.persistence.model_file import load

    check_output(output, data, model, background)
    fitted = load(model).fitted
    inputs, others = (
        path and Table(path, reading, names_in(fitted)).inputs_for(fitted)
        for path in (data, background)
    )
    explanation = shapley.explain(fitted, inputs, others, level, outcome)
    say(f"Explaining {notes.printable(explanation.outcome)}.")
    if background is None:
        notes.note(shapley.INDEPENDENT)
    total = explanation.mean.sum(axis=1)
    parts = {"": explanation.mean, "_lower": explanation.lower, "_upper": explanation.upper}
    columns = [
        ("row", explanation.mean.index + 1),
        ("prediction", explanation.base + total),
        ("base", explanation.base),
    ]
    columns += [
        (name + end, part[name]) for name in explanation.mean for end, part in parts.items()
    ]
    names, values = zip(*columns, strict=True)
    write_table(pd.DataFrame(dict(zip(distinct(names), values, strict=True))), output)


def contrast(
    model: ModelFile,
    data: DataFile,
    settings: Annotated[
        list[str], _repeated("COL=VALUE", "A setting to try in every row.", "--set")
    ],
    against: Annotated[
        list[str] | None,
        _repeated("COL=VALUE", "A baseline setting. By default the rows as they are."),
    ] = None,
    output: Output = None,
    outcome: Outcome = None,
    level: Level = 0.9,
    *,
    reading: Reading,
) -> None:
    """Show how predictions change when inputs are changed.

    The difference describes the model, and need not be a causal effect.
    """
    from dubito.cli.reading import Table, names_in
    from dubito.explain.dependence import contrast
    from dubito.explain.effects import treatment_of
    from dubito.io.files.writer import write_table
    from dubito.persistence.model_file import load
    from dubito.prediction.table import beside

    check_output(output, data, model)
    fitted = load(model).fitted
    table = Table(data, reading, names_in(fitted))
    a, b = (
        table.with_cells(options.pairs(flag, texts, "dose=20", last=False), fitted).inputs_for(
            fitted
        )
        for flag, texts in (("--set", settings), ("--against", against))
    )
    by_row = contrast(fitted, a, b, level, outcome)
    overall = by_row.attrs["average"]
    write_table(beside(table.echo(), by_row), output)
    say(
        f"Over all rows, {notes.printable(by_row.attrs['outcome'])} changes by "
        f"{overall['mean']:.4g} ({level * 100:g}% from "
        f"{overall['lower']:.4g} to {overall['upper']:.4g}), and the chance that it rises is "
        f"{overall['p_greater']:.0%}."
    )
    if treatment_of(fitted.posterior) is None:
        say("The prior shrinks a weak effect. For a treatment's effect, fit with --treatment COL.")


def suggest(
    model: ModelFile,
    candidates: Annotated[
        Path, Argument(metavar="CANDIDATES", help="A table of rows to choose from.")
    ],
    n: Count = 5,
    goal: Goals = None,
    output: Output = None,
    level: Levels = None,
    measured: Measured = None,
    pending: Pending = None,
    *,
    reading: Reading,
) -> None:
    """Choose which candidate rows to measure next.

    The batch is diverse, and is printed with its predictions.
    """
    from dubito.cli.reading import Table, names_in
    from dubito.design.acquisition import suggest
    from dubito.io.files.writer import write_table
    from dubito.persistence.model_file import load
    from dubito.prediction.table import beside, prediction_table

    check_output(output, candidates, model, measured, pending)
    fitted = load(model).fitted
    table = Table(candidates, reading, names_in(fitted))
    inputs, known = table.inputs_for(fitted), _optional_inputs(fitted, reading, measured, pending)
    rows = suggest(fitted, fitted.schema.encode(inputs), n, _goal(goal), *known)
    predictions = prediction_table(fitted, inputs.iloc[rows], level or [0.9])
    write_table(beside(table.echo().iloc[rows], predictions.assign(row=rows + 1)), output)


def propose(
    model: ModelFile,
    space: Annotated[
        Path, Argument(metavar="SPACE.toml", help="Each input's range or choices, and constraints.")
    ],
    n: Count = 5,
    goal: Goals = None,
    output: Output = None,
    level: Level = 0.9,
    measured: Measured = None,
    pending: Pending = None,
    *,
    reading: Reading,
) -> None:
    """Propose new experiments within ranges and choices."""
    from dubito.design.acquisition import propose
    from dubito.design.space import Space
    from dubito.io.files.writer import write_table
    from dubito.persistence.model_file import load

    check_output(output, space, model, measured, pending)
    fitted = load(model).fitted
    where = Space(fitted.schema, *_read_space(space))
    done, due = _optional_inputs(fitted, reading, measured, pending)
    write_table(propose(fitted, where, n, _goal(goal), done, due, level), output)


def _optional_inputs(fitted: "Fitted", reading: Reading, *paths: Path | None) -> list[Any]:
    """Return the model's inputs from each file, or None for a file that was not given."""
    from dubito.cli.reading import Table, names_in

    return [path and Table(path, reading, names_in(fitted)).inputs_for(fitted) for path in paths]


def _goal(texts: list[str] | None) -> Any:
    """Return one goal, or a dict of goals by target, from the values of --goal."""

    def read(text: str) -> str | float:
        try:
            return float(text)
        except ValueError:
            return text

    if not any("=" in text for text in texts or []):
        return read(texts[-1] if texts else "maximize")
    return {
        name: read(aim) for name, aim in options.pairs("--goal", texts, "cost=minimize").items()
    }


def _read_space(path: Path) -> tuple[dict[str, Any], list[Any]]:
    """Return the settings of each input, and the linear constraints, from a TOML file."""
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(
            f"{path} must be TOML in UTF-8, with lines such as days = [1, 28]: {error}."
        ) from None
    rules, constraints = given.pop("constraints", []), []
    for rule in rules if isinstance(rules, list) else [rules]:
        if isinstance(rule, dict):
            for key in rule:
                checks.one_of("key in a constraint", key, ["coefficients", "low", "high"])
            rule = rule.get("coefficients"), rule.get("low"), rule.get("high")
        constraints.append(rule)
    is_nested = list(given) == ["space"] and isinstance(given["space"], dict)
    settings = given["space"] if is_nested else given
    return {name: _setting(name, entry) for name, entry in settings.items()}, constraints


def _setting(name: str, given: Any) -> Any:
    """Return an input's range as a tuple, or else its choices.

    A list of two numbers is a range. To make them choices, write {choices = [1, 2]}.
    """
    if not isinstance(given, dict):
        is_pair = isinstance(given, list) and len(given) == 2 and all(map(checks.is_number, given))
        return tuple(given) if is_pair else given
    if list(given) == ["choices"]:
        return given["choices"]
    if sorted(given) != ["high", "low"]:
        raise ValueError(f"{name!r} takes a list, {{low = .., high = ..}} or {{choices = [..]}}.")
    return given["low"], given["high"]
