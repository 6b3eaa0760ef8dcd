"""`dubito study`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dubito.cli.output import print_table
from dubito.cli.running import say
from dubito.common import checks


def study(
    name: Annotated[
        str, Argument(metavar="STUDY", help="approximation, besov, contraction or coverage.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="For the results. A rerun resumes from it.")],
    quick: Annotated[bool, Option("--quick", help="A small form, of about a minute.")] = False,
    only: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Only the cells with this setting. May be repeated."),
    ] = None,
    paper_setting: Annotated[
        bool, Option("--paper-setting", help="For besov: 5x200 and NUTS. It takes days on a CPU.")
    ] = False,
    jobs: Annotated[int, Option(help="How many cores to use; -1 is all.")] = -1,
) -> None:
    """Run one of the papers' experiments, and write its results and figures."""
    import pandas as pd

    from dubito.common.workers import worker_count
    from dubito.research.studies.base import run
    from dubito.research.studies.besov import Besov
    from dubito.research.studies.lookup import STUDIES

    checks.one_of("study", name, STUDIES)
    chosen = STUDIES[name](out, quick, worker_count(jobs))
    if paper_setting:
        if not isinstance(chosen, Besov):
            raise ValueError("--paper-setting belongs to the besov study. Leave it out.")
        chosen = Besov(out, quick, chosen.jobs, paper_setting=True)
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file. Give a folder with --out.")
    summary = run(chosen, dict(item.partition("=")[::2] for item in only or []), say)
    lines = [["" if pd.isna(v) else v for v in row] for row in summary.itertuples(index=False)]
    print_table([list(summary.columns), *lines])
    say(f"Wrote results.csv, summary.csv and the figures to {out}.")
