"""The command's entry point."""

import gc
import io
import sys
from typing import Annotated

import typer

from dubito.cli.answering import contrast, explain, forecast, predict, propose, suggest
from dubito.cli.demo import demo
from dubito.cli.effect import effect
from dubito.cli.inspect import inspect
from dubito.cli.judging import compare, cv, evaluate, report
from dubito.cli.learning import calibrate, export, fit, update
from dubito.cli.papers import plan, study
from dubito.cli.running import command
from dubito.common.version import VERSION

app = typer.Typer(
    help="Predict from any table, with uncertainty, using a Bayesian neural network.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for function in (
    *(demo, fit, predict, forecast, explain, contrast, effect, evaluate, report, cv, compare),
    *(update, calibrate, export, suggest, propose, inspect, plan, study),
):
    app.command()(command(function))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"dubito {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    """Accept the options that come before a command."""


def main() -> None:
    """Run the command that the process's arguments name."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a terminal that lacks a letter
    # Importing the libraries makes a great many objects that live for good. Searching them for
    # cycles, as they are made and again at exit, is wasted time.
    gc.set_threshold(100_000)
    try:
        app(prog_name="dubito")
    finally:
        gc.freeze()
