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
    Option(help="The share of outcomes that an interval (0.9) or a set of classes should hold."),
]
Outcome = Annotated[
    str | None,
    Option("--outcome", "--positive", help="The target or class; by default the positive class."),
]
Positive = Annotated[
    str | None,
    Option(metavar="CLASS", help="The class that scores are of. Of two, by default the rarer."),
]
By = Annotated[
    list[str] | None, Option(metavar="COL", help="A column of segments. May be repeated.")
]
Costs = Annotated[
    list[str] | None,
    Option(metavar="CLASS=C", help="Missing CLASS costs C, and others 1. May be repeated."),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _share(level: float) -> float:
    if not 0 < level < 1:
        raise BadParameter(f"it must lie strictly between 0 and 1, such as 0.9, not {level!r}.")
    return level


Level = Annotated[float, Option(callback=_share, help="The share that an interval should hold.")]


def pairs(flag: str, texts: list[str] | None, example: str, last: bool = True) -> dict[str, str]:
    """Each is NAME=VALUE, cut at its last = or else at its first."""
    if wrong := [text for text in texts or [] if "=" not in text]:
        raise ValueError(
            f"{flag} takes a name, = and a value, such as {example}; not {wrong[0]!r}."
        )
    return dict((text.rsplit if last else text.split)("=", 1) for text in texts or [])


def number(flag: str, text: str) -> float:
    with contextlib.suppress(ValueError):
        if checks.is_number(value := float(text)):
            return value
    raise ValueError(f"{flag} takes a number, written with a decimal point; not {text!r}.")


def costs(texts: list[str] | None) -> dict[str, float]:
    return {name: number("--cost", own) for name, own in pairs("--cost", texts, "fraud=20").items()}


def written(text: str) -> Any:
    return Option("--output", "-o", help=f"The file to write. {text}")


def _role(text: str) -> Any:
    return Option(metavar="COL", help=f"The column {text}")


@dataclass(frozen=True)
class Problem:
    """What to predict, and from what."""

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
        Option(metavar="LOW,HIGH", help="The target's range, as 0,100 or 0, or none."),
    ] = None
    order: Annotated[
        str | None, Option(metavar="A,B,C", help="Ordered classes, from the lowest up.")
    ] = None
    positive: Positive = None
    event: Annotated[
        list[str] | None, _role("that says if the event happened; COL=VALUE names its value.")
    ] = None
    upper: Annotated[list[str] | None, _role("of upper ends, with the target as the lower.")] = None
    error: Annotated[list[str] | None, _role("of each measurement's known sd.")] = None
    exposure: Annotated[list[str] | None, _role("of the time or size that it accrued over.")] = None
    trials: Annotated[list[str] | None, _role("of trials, of which it counts successes.")] = None
    group: Annotated[
        list[str] | None, _role("whose label related rows share. cv keeps them in one fold.")
    ] = None
    time: Annotated[
        list[str] | None,
        _role("that orders the rows, or YEAR,MONTH, or none. cv predicts later from earlier rows."),
    ] = None
    location: Annotated[
        list[str] | None,
        Option(
            metavar="LAT,LON",
            help="The two columns of coordinates, or none. cv holds out blocks of places.",
        ),
    ] = None
    weight: Annotated[
        list[str] | None, _role("of how much each row matters, or of its frequency.")
    ] = None
    increasing: Annotated[list[str] | None, _role("that the prediction must rise with.")] = None
    decreasing: Annotated[list[str] | None, _role("that the prediction must fall with.")] = None


def _columns(kind: str) -> Any:
    return Option(metavar="COL", help=f"Read a column as {kind}. May be repeated.")


@dataclass(frozen=True)
class Reading:
    """Each option overrides one of the reader's guesses."""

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
    number: Annotated[list[str] | None, _columns("numbers")] = None
    category: Annotated[list[str] | None, _columns("categories")] = None
    date: Annotated[list[str] | None, _columns("dates")] = None
    text: Annotated[list[str] | None, _columns("free text")] = None


@dataclass(frozen=True)
class Settings:
    """The estimator's arguments."""

    effort: Annotated[str, Option(help="quick, standard or thorough.")] = "standard"
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="The random seed.")] = 0
    hidden: Annotated[
        str, Option(help="Widths such as 32,32; none; adaptive; or holder:smoothness=2.")
    ] = "auto"
    activation: Annotated[str, Option(help="relu, leaky_relu, tanh or silu.")] = "auto"
    prior: Annotated[str, Option(help="A prior, such as student_t:df=4,scale=0.5.")] = "auto"
    likelihood: Annotated[str, Option(help="A likelihood, such as gaussian or poisson.")] = "auto"
    method: Annotated[
        str, Option(help="mclmc, mams, nuts, sgld, psgld, sghmc, annealed or vi.")
    ] = "auto"
    chains: Annotated[int | None, Option(help="How many chains to run.")] = None
    draws: Annotated[int | None, Option(help="How many draws each chain keeps.")] = None
    output_bound: Annotated[
        float | None, Option(help="Clip the output to this size, as the theorems ask.")
    ] = None
    jobs: Annotated[int, Option(help="How many cores to use; -1 is all.")] = -1
    time_limit: Annotated[
        float | None, Option("--time-limit", "--max-time", help="Seconds that a fit may take.")
    ] = None
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None

    def arguments(self) -> dict[str, Any]:
        given = dict(vars(self), hidden=_widths(self.hidden))
        given["random_state"], given["n_jobs"] = given.pop("seed"), given.pop("jobs")
        del given["scheduler"]
        return given


def _widths(text: str) -> str | tuple[int, ...]:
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
