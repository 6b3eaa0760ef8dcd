"""What all commands share: groups of options, printed results and plain error messages."""

import dataclasses
import functools
import inspect
import json
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import typer

from dubito.common.files import check_writable
from dubito.common.installed import lacking
from dubito.common.notes import Note, printable

_SCORE_NAMES = {
    "nll": "NLL",
    "rmse": "RMSE",
    "crps": "CRPS",
    "log_loss": "log loss",
    "actual_to_expected": "actual / expected",
    "brier": "Brier",
    "auc": "AUC",
    "average_precision": "avg. precision",
    "integrated_brier": "integrated Brier",
    "last_rmse": "naive RMSE",
    "seasonal_rmse": "seasonal naive RMSE",
    "last_accuracy": "naive accuracy",
    "seasonal_accuracy": "seasonal naive accuracy",
}


def check_output(path: Path | None, *inputs: Path | None) -> None:
    """Raise an error if the output cannot be written, or would overwrite an input.

    None stands for standard output, or for an input that was not given.
    """
    if path is None:
        return
    check_writable(path)
    for source in filter(None, inputs):
        if path.exists() and source.exists() and path.samefile(source):
            raise ValueError(f"The output {path} would overwrite an input. Name another with -o.")


def print_json(result: Any) -> None:
    """Print the result as JSON, with null for any number that is not finite."""
    finite = json.loads(json.dumps(result), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=2))


def print_table(rows: Sequence[Sequence[object]], text_columns: int = 1) -> None:
    """Print rows, header first. Columns after the first `text_columns` are aligned right."""
    cells = [[_cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (
            cell.ljust(width) if index < text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        print("  ".join(padded).rstrip())


def print_by_name(corner: str, scores: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """Print one line for each named set of scores, and return the names of the scores."""
    first = next(iter(scores.values()))
    names = [name for name in first if name not in ("targets", "nll_of", "positive", "segments")]
    lines = [[title, *(each.get(name, "") for name in names)] for title, each in scores.items()]
    print_table([[corner, *(_SCORE_NAMES.get(name, name) for name in names)], *lines])
    return names


def print_scores(
    scores: Mapping[str, Mapping[str, Any]], level: float, nll_of: str | None = None
) -> None:
    """Print a table of scores, and a key that says how to read them."""
    first = next(iter(scores.values()))
    names = print_by_name("", scores)
    if "coverage" in names:
        but = ", but for concordance" * ("concordance" in names)
        print(f"\nLower is better{but}. Coverage should be near the intervals' level, {level:g}.")
        if "deviance" in names:
            print("Actual / expected should be near 1.")
        if nll_of := nll_of or first.get("nll_of"):
            print(
                f"dubito's NLL here is of {nll_of}, so it need not compare with one of densities."
            )
    else:
        print("\nLower is better for log loss and Brier score, and higher for the others.")
        if "cost" in names:
            print("The cost is per row, for the classes of least expected cost; lower is better.")
        if first["positive"] is None:
            print("AUC and average precision are means over the classes; --positive names one.")
        else:
            print(f"AUC and average precision are of the class {first['positive']!r} (--positive).")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:#.4g}".rstrip(".") if abs(value) < 1e4 else f"{value:.6g}"
    # Control characters in a user's text must not reach the terminal.
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))


def say(message: str) -> None:
    """Print a message to standard error, which keeps standard output for results."""
    print(printable(message), file=sys.stderr, flush=True)


def command(function: Callable[..., None]) -> Callable[..., None]:
    """Wrap a command. A parameter whose type is a dataclass stands for one option per field."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for parameter in inspect.signature(function).parameters.values():
        if dataclasses.is_dataclass(parameter.annotation):
            fields = inspect.signature(parameter.annotation).parameters  # type: ignore[arg-type]
            groups[parameter.name] = (parameter.annotation, list(fields))
            parameters += fields.values()
        else:
            parameters.append(parameter)

    @functools.wraps(function)
    def wrapped(**given: Any) -> None:
        for name, (group, fields) in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields})  # type: ignore[operator]
        _run(functools.partial(function, **given))

    keywords = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
    wrapped.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    wrapped.__annotations__ = {p.name: p.annotation for p in parameters}
    return wrapped


def _run(function: Callable[[], None]) -> None:
    """Run a command. Print each warning once, and turn expected errors into exit codes."""
    printed = set()

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        if "persistent compilation cache" in str(message):
            from dubito.kernels.xla.cache import heal_cache  # JAX is loaded, since it warned

            heal_cache(str(message))
        elif str(message) not in printed:
            printed.add(str(message))
            say(f"{'note' if issubclass(category, Note) else 'warning'}: {message}")

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = show
            function()
            sys.stdout.flush()
    except KeyboardInterrupt:
        say("Stopped.")
        os._exit(130)  # a compilation in another thread cannot be cancelled
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise typer.Exit(141) from None
    except ModuleNotFoundError as error:  # Python's own have a name, and give no remedy
        say(f"error: {lacking('This command', [error.name]) if error.name else error}")
        raise typer.Exit(2) from None
    except (ValueError, OSError, MemoryError) as error:
        say(f"error: {error}")
        raise typer.Exit(2) from None


@contextmanager
def without_diagnostic_warnings() -> Iterator[None]:
    """Drop the warnings that a fit's diagnostics repeat, for a command that prints those."""
    from sklearn.exceptions import ConvergenceWarning

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=ConvergenceWarning)
        warnings.filterwarnings("ignore", "On .* held out of the fit", Note)
        yield


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Make a Dask scheduler joblib's backend, if one is named."""
    if address is None:
        yield
        return
    import joblib

    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask. Install it with: pip install ".[dask]"') from None
    try:
        client = Client(address, timeout=10)
    except OSError:
        raise OSError(f"No Dask scheduler answers at {address}. Check that it runs.") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
