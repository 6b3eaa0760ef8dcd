"""`dubito cv`."""

from typing import Annotated

from typer import Option

from dubito.cli.options import AsJson, DataFile, Level, Problem, Reading, Settings
from dubito.cli.output import print_json, print_scores
from dubito.cli.running import on_cluster, say
from dubito.common import checks, notes

_TITLES = {"dubito": "dubito", "linear": "linear model", "trees": "boosted trees"}


def cv(
    data: DataFile,
    problem: Problem,
    folds: Annotated[int, Option(help="How many times to fit.")] = 5,
    group: Annotated[
        str | None, Option(metavar="COL", help="Keep rows with the same value in one fold.")
    ] = None,
    time: Annotated[
        str | None, Option(metavar="COL", help="Always predict later rows from earlier ones.")
    ] = None,
    level: Level = 0.9,
    json: AsJson = False,
    *,
    settings: Settings,
    reading: Reading,
) -> None:
    """Cross-validate on a table, beside a linear model and boosted trees."""
    from sklearn.base import is_classifier

    from dubito.cli.problem import pose
    from dubito.cli.reading import Table
    from dubito.report import cross_validation

    checks.fraction("--level", level)
    if group and time:
        raise ValueError("Give --group or --time, not both.")
    if len(problem.target) > 1:
        raise ValueError("Cross-validation takes one --target. Run it for each.")
    table = Table(data, reading)
    # A group's name says nothing about a group that the model has never seen.
    estimator, inputs, y = pose(table, problem, settings, hidden=[group] if group else [])
    known = y.notna()
    if not known.all():
        notes.note(f"Left out {checks.counted(int((~known).sum()), 'row')} with no target.")
    inputs, y = inputs[known], y[known]
    if group:
        splits = cross_validation.group_folds(table.column(group)[known], folds, settings.seed)
    elif time:
        splits = cross_validation.time_folds(table.column(time)[known], folds)
    else:
        splits = cross_validation.random_folds(y, folds, is_classifier(estimator), settings.seed)
    say(f"Fitting {folds} folds.")
    with on_cluster(settings.scheduler):
        scores = cross_validation.cross_validate(
            estimator, inputs, y, splits, level, lambda done: say(f"{done} of {folds} done.")
        )
    if json:
        print_json({"rows": scores["dubito"]["rows"], "folds": folds, **scores})
    else:
        print_scores({_TITLES[name]: each for name, each in scores.items()}, level)
