"""Arguments and options that several commands share."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from dubito.common import checks

DataFile = Annotated[Path, Argument(metavar="DATA", help="A table; - is standard input.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that `dubito fit` wrote.")]
Levels = Annotated[
    list[float] | None,
    Option(help="Coverage of the intervals (0.9 by default) or class sets, such as 0.95."),
]
Outcome = Annotated[
    str | None,
    Option("--outcome", "--positive", help="The target or class; by default the positive class."),
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="The positive class. Of two, by default the rarer."),
]
By = Annotated[
    list[str] | None,
    Option(metavar="COL", help="Split the results by this column. May be repeated."),
]
Costs = Annotated[
    list[str] | None,
    Option(metavar="CLASS=C", help="Missing CLASS costs C; other errors cost 1. May be repeated."),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _check_level(level: float) -> float:
    if not 0 < level < 1:
        raise BadParameter(f"it must lie strictly between 0 and 1, such as 0.9, not {level!r}.")
    return level


Level = Annotated[float, Option(callback=_check_level, help="Coverage of the intervals.")]


def pairs(flag: str, texts: list[str] | None, example: str, last: bool = True) -> dict[str, str]:
    """Return a dict from texts of the form NAME=VALUE, split at the last = or else the first."""
    if wrong := [text for text in texts or [] if "=" not in text]:
        raise ValueError(
            f"{flag} takes a name, = and a value, such as {example}; not {wrong[0]!r}."
        )
    return dict((text.rsplit if last else text.split)("=", 1) for text in texts or [])


def number(flag: str, text: str) -> float:
    """Return the finite number in an option's text."""
    with contextlib.suppress(ValueError):
        if checks.is_number(value := float(text)):
            return value
    raise ValueError(f"{flag} takes a number, written with a decimal point; not {text!r}.")


def costs(texts: list[str] | None) -> dict[str, float]:
    """Return the cost of missing each class, from the values of --cost."""
    return {
        name: number("--cost", cost) for name, cost in pairs("--cost", texts, "fraud=20").items()
    }


def written(text: str) -> Any:
    """Return the --output option, with this text added to its help."""
    return Option("--output", "-o", help=f"The file to write. {text}")


def _column_option(text: str) -> Any:
    return Option(metavar="COL", help=text)


@dataclass(frozen=True)
class Problem:
    """These options say what to predict, and what role the other columns play."""

    target: Annotated[
        list[str], Option(metavar="COL", help="The column to predict. Repeat it for several.")
    ]
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="A column not to use. May be repeated.")
    ] = None
    task: Annotated[
        str | None, Option(help="regression or classification. By default the target decides.")
    ] = None
    range: Annotated[
        list[str] | None,
        Option(metavar="LOW,HIGH", help="The target's bounds: '0,100', '0,' or none."),
    ] = None
    order: Annotated[
        str | None, Option(metavar="A,B,C", help="Ordered classes, from the lowest up.")
    ] = None
    positive: Positive = None
    event: Annotated[
        list[str] | None,
        _column_option(
            "Column that says whether the event was observed; other rows are right-censored. "
            "COL=VALUE names the value that marks an event."
        ),
    ] = None
    upper: Annotated[
        list[str] | None,
        _column_option("Column of upper bounds for interval censoring. The target is the lower."),
    ] = None
    error: Annotated[
        list[str] | None,
        _column_option("Column with each target's known measurement error, as an sd."),
    ] = None
    exposure: Annotated[
        list[str] | None,
        _column_option(
            "Column with each row's exposure, such as years at risk. "
            "The expected value is proportional to it."
        ),
    ] = None
    trials: Annotated[
        list[str] | None,
        _column_option("Column with the number of trials. The target counts successes."),
    ] = None
    group: Annotated[
        list[str] | None,
        _column_option(
            "Column of group labels, which get random effects. cv keeps a group in one fold."
        ),
    ] = None
    time: Annotated[
        list[str] | None,
        _column_option(
            "Column of times, or YEAR,MONTH, or none. cv predicts later from earlier rows."
        ),
    ] = None
    location: Annotated[
        list[str] | None,
        Option(
            metavar="LAT,LON",
            help="The two columns of coordinates, or none. cv holds out spatial blocks.",
        ),
    ] = None
    weight: Annotated[list[str] | None, _column_option("Column of row weights or frequencies.")] = (
        None
    )
    treatment: Annotated[
        str | None, _column_option("Column of a few levels whose effect is wanted.")
    ] = None
    control: Annotated[
        str | None,
        Option(metavar="LEVEL", help="The treatment's control. By default 0 or the first level."),
    ] = None
    increasing: Annotated[
        list[str] | None, _column_option("Constrain the prediction to rise with this input.")
    ] = None
    decreasing: Annotated[
        list[str] | None, _column_option("Constrain the prediction to fall with this input.")
    ] = None


def _kind_option(kind: str) -> Any:
    return Option(metavar="COL", help=f"Read a column as {kind}. May be repeated.")


@dataclass(frozen=True)
class Reading:
    """These options override what the file reader would infer."""

    sep: Annotated[str | None, Option(help="The separator: a character, tab or space.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    encoding: Annotated[str | None, Option(help="The text encoding, such as cp1252.")] = None
    header_row: Annotated[int | None, Option(help="The line with the names; 0 for none.")] = None
    sheet: Annotated[str | None, Option(help="A workbook's sheet, by name or number.")] = None
    date_order: Annotated[str | None, Option(help="dmy, mdy or ymd.")] = None
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="Text that means missing. May be repeated.")
    ] = None
    all_rows: Annotated[
        bool, Option("--all-rows", help="Keep rows that look like totals or remarks.")
    ] = False
    number: Annotated[list[str] | None, _kind_option("numbers")] = None
    category: Annotated[list[str] | None, _kind_option("categories")] = None
    date: Annotated[list[str] | None, _kind_option("dates")] = None
    text: Annotated[list[str] | None, _kind_option("free text")] = None


@dataclass(frozen=True)
class Settings:
    """These options set the estimator's arguments."""

    effort: Annotated[str, Option(help="quick, standard or thorough.")] = "standard"
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="The random seed.")] = 0
    hidden: Annotated[
        str, Option(help="Widths such as 32,32; none; adaptive; or holder:smoothness=2.")
    ] = "auto"
    activation: Annotated[str, Option(help="relu, leaky_relu, tanh or silu.")] = "auto"
    prior: Annotated[str, Option(help="A prior, such as student_t:df=4,scale=0.5.")] = "auto"
    likelihood: Annotated[str, Option(help="A likelihood, such as gaussian or poisson.")] = "auto"
    method: Annotated[
        str, Option(help="mclmc, mams, nuts, sgld, psgld, sghmc, annealed, tempering or vi.")
    ] = "auto"
    chains: Annotated[int | None, Option(help="How many chains to run.")] = None
    draws: Annotated[int | None, Option(help="How many draws each chain keeps.")] = None
    output_bound: Annotated[
        float | None, Option(help="Clip the output to this size, as the theorems ask.")
    ] = None
    jobs: Annotated[int, Option(help="How many cores to use; -1 is all.")] = -1
    time_limit: Annotated[float | None, Option(help="Seconds that a fit may take.")] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """Return the options under the estimator's names for them."""
        given = dict(vars(self), hidden=_widths(self.hidden))
        given["random_state"], given["n_jobs"] = given.pop("seed"), given.pop("jobs")
        del given["scheduler"]
        return given


def _widths(text: str) -> str | tuple[int, ...]:
    """Return the estimator's `hidden` argument from the text of --hidden."""
    if text in ("", "none"):
        return ()
    if text[0].isalpha():
        return text
    try:
        return tuple(int(width) for width in text.split(","))
    except ValueError:
        raise ValueError(
            "--hidden takes widths such as 32,32, none for a linear model, adaptive, or a size "
            f"from theory such as holder:smoothness=2, not {text!r}."
        ) from None
