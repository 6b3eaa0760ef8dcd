"""The commands that choose what to measure next."""

import tomllib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from dubito.cli.answering import Output
from dubito.cli.options import Level, Levels, ModelFile, Reading, pairs
from dubito.cli.output import check_output
from dubito.common import checks

if TYPE_CHECKING:
    from dubito.core.fitted.fitted import Fitted

Count = Annotated[int, Option("-n", help="How many rows to choose.")]
Goals = Annotated[
    list[str] | None,
    Option(help="maximize (the default), minimize, learn or a number; or TARGET=GOAL, repeated."),
]
Measured = Annotated[Path | None, Option(metavar="DATA", help="Rows that are already measured.")]
Pending = Annotated[Path | None, Option(metavar="DATA", help="Rows whose results are to come.")]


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
    """Pick a varied batch of rows to measure next, and print them with their predictions."""
    from dubito.cli.reading import Table, names_in
    from dubito.core.fitted.predictions import beside, prediction_table
    from dubito.io.files.writer import write_table
    from dubito.judging.suggesting import suggest
    from dubito.persistence.model_file import load

    check_output(output, candidates, model, measured, pending)
    fitted = load(model).fitted
    table = Table(candidates, reading, names_in(fitted))
    inputs, known = table.inputs_for(fitted), _known(fitted, reading, measured, pending)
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
    """Propose the next experiments within ranges and choices, with their predictions."""
    from dubito.io.files.writer import write_table
    from dubito.judging.space import Space
    from dubito.judging.suggesting import propose
    from dubito.persistence.model_file import load

    check_output(output, space, model, measured, pending)
    fitted = load(model).fitted
    where = Space(fitted.schema, *_read_space(space))
    done, due = _known(fitted, reading, measured, pending)
    write_table(propose(fitted, where, n, _goal(goal), done, due, level), output)


def _known(fitted: "Fitted", reading: Reading, *paths: Path | None) -> list[Any]:
    from dubito.cli.reading import Table, names_in

    return [path and Table(path, reading, names_in(fitted)).inputs_for(fitted) for path in paths]


def _goal(texts: list[str] | None) -> Any:
    def read(text: str) -> str | float:
        try:
            return float(text)
        except ValueError:
            return text

    if not any("=" in text for text in texts or []):
        return read(texts[-1] if texts else "maximize")
    return {name: read(aim) for name, aim in pairs("--goal", texts, "cost=minimize").items()}


def _read_space(path: Path) -> tuple[dict[str, Any], list[Any]]:
    try:
        given = tomllib.loads(path.read_text("utf-8-sig"))
    except ValueError as error:
        raise ValueError(
            f"{path} must be TOML in UTF-8, with lines such as days = [1, 28]: {error}."
        ) from None
    rules, constraints = given.pop("constraints", []), []
    for own in rules if isinstance(rules, list) else [rules]:
        if isinstance(own, dict):
            for key in own:
                checks.one_of("key in a constraint", key, ["coefficients", "low", "high"])
            own = own.get("coefficients"), own.get("low"), own.get("high")
        constraints.append(own)
    is_nested = list(given) == ["space"] and isinstance(given["space"], dict)
    settings = given["space"] if is_nested else given
    return {name: _setting(name, own) for name, own in settings.items()}, constraints


def _setting(name: str, given: Any) -> Any:
    """Two numbers are a range. A table says which is meant: {choices = [1, 2]}."""
    if not isinstance(given, dict):
        is_pair = isinstance(given, list) and len(given) == 2 and all(map(checks.is_number, given))
        return tuple(given) if is_pair else given
    if list(given) == ["choices"]:
        return given["choices"]
    if sorted(given) != ["high", "low"]:
        raise ValueError(f"{name!r} takes a list, {{low = .., high = ..}} or {{choices = [..]}}.")
    return given["low"], given["high"]
