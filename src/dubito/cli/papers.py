"""The commands for the papers' theory and experiments: plan and study."""

import math
import textwrap
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dubito.cli.options import AsJson
from dubito.cli.running import print_json, print_table, say
from dubito.common import checks

_STUDIES = ("approximation", "besov", "contraction", "coverage")


def plan(
    rows: Annotated[int, Option(min=2, max=10**15, help="The number of rows, n.")],
    features: Annotated[int, Option(min=1, max=10**6, help="The number of inputs, d.")],
    smoothness: Annotated[
        float, Option(min=0.01, max=100, help="The function's smoothness: 1 allows kinks.")
    ],
    prior: Annotated[str | None, Option(help="A prior to check against the theorems.")] = None,
    pairs: Annotated[
        str | None, Option(help="For a composition, each part's smoothness/inputs: 4/3+5/2.")
    ] = None,
    p: Annotated[float, Option("--p", help="The Besov class's p; 1 allows jumps.")] = math.inf,
    json: AsJson = False,
) -> None:
    """Show the theory's convergence rate and network sizes."""
    from dubito.papers.theory.rates import outlook

    theory = outlook(rows, features, smoothness, prior, pairs, p)
    if json:
        print_json(theory)
        return
    print(f"The error {_falls(theory)}")
    if "compositional" in theory:
        print(f"For the composition, it {_falls(theory['compositional'])}")
    columns = {"depth": "layers", "width": "width", "parameters": "parameters"}
    columns |= {"nonzero": "nonzero", "bound": "bound", "log_lipschitz": "log Lipschitz"}
    columns |= {"log_covering_number": "log covering"}
    lines = [
        [name, *(_cell(size.get(key)) for key in columns), "" if size["fits"] else "too large"]
        for name, size in theory["sizes"].items()
    ]
    print()
    print_table([["size", *columns.values(), ""], *lines])
    if prior is not None:
        print(f"\nKong and Kim's Assumption 1 is {theory['prior']['assumption_1']}.")
    if conditions := theory.get("prior", {}).get("shrinkage"):
        lines = [
            [c["statement"], "met" if c["holds"] else "not met", c["value"], c["limit"]]
            for c in conditions
        ]
        print_table([["Lee and Lee's Theorem 3, at besov's size", "", "log", "limit"], *lines], 2)
    print("\n" + textwrap.fill(theory["note"], 88))


def _falls(rate: dict[str, float]) -> str:
    return (
        f"falls as n^-{rate['exponent']:.3g}, which is {rate['rate']:.3g} at this n. "
        f"Halving it takes {rate['rows_to_halve']:.3g} times the rows."
    )


def _cell(value: Any) -> str:
    if isinstance(value, int) and value < 10**15:
        return f"{value:,}"
    return "" if value is None else f"{value:.3g}"


def study(
    name: Annotated[
        str, Argument(metavar="STUDY", help="approximation, besov, contraction or coverage.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For the results. A rerun resumes from it.")],
    quick: Annotated[bool, Option("--quick", help="A small form, of about a minute.")] = False,
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Run only the cases with this setting. May be repeated."),
    ] = None,
    paper_setting: Annotated[
        bool, Option("--paper-setting", help="For besov: the 5x200 network. It takes hours.")
    ] = False,
    jobs: Annotated[int, Option(help="How many cores to use; -1 is all.")] = -1,
) -> None:
    """Reproduce one of the papers' experiments.

    The results and figures are written to a folder.
    """
    import pandas as pd

    from dubito.common.machine import worker_count
    from dubito.papers.studies.base import run

    checks.one_of("study", name, _STUDIES)
    if paper_setting and name != "besov":
        raise ValueError("--paper-setting belongs to the besov study. Leave it out.")
    kind = getattr(import_module(f"dubito.papers.studies.{name}"), name.title())
    more = {"paper_setting": True} if paper_setting else {}
    chosen = kind(out, quick, worker_count(jobs), **more)
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file. Give a folder with --out.")
    summary = run(chosen, dict(item.partition("=")[::2] for item in only or []), say)
    lines = [["" if pd.isna(v) else v for v in row] for row in summary.itertuples(index=False)]
    print_table([list(summary.columns), *lines])
    say(f"Wrote results.csv, summary.csv and the figures to {out}.")
