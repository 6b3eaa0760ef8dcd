"""The commands that score models: evaluate, report, cv and compare."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dubito.cli import options
from dubito.cli.options import AsJson, By, Costs, DataFile, Level, Levels, ModelFile, Reading
from dubito.cli.running import (
    check_output,
    on_cluster,
    print_by_name,
    print_json,
    print_scores,
    print_table,
    say,
)
from dubito.common import checks, notes

_TITLES = {"dubito": "dubito", "linear": "linear model", "trees": "boosted trees"}


def evaluate(
    model: ModelFile,
    data: DataFile,
    *,
    level: Levels = None,
    positive: options.Positive = None,
    by: By = None,
    cost: Costs = None,
    json: AsJson = False,
    reading: Reading,
) -> None:
    """Score a model on a table whose targets are known."""
    from dubito.cli.reading import Table, names_in
    from dubito.persistence.model_file import load
    from dubito.prediction.outcomes import with_positive
    from dubito.report import review
    from dubito.report.scores import coverages, decision_scores, score

    last, fitted = level[-1] if level else 0.9, load(model).fitted
    checks.fraction("--level", last)
    fitted = replace(fitted, targets=with_positive(fitted.targets, positive))
    table = Table(data, reading, names_in(fitted))
    labels, (inputs, y) = table.labels(by), table.rows_for(fitted)
    scores = score(fitted, inputs, y, last)
    if cost:
        scores |= decision_scores(fitted, inputs, y, options.costs(cost))
    if labels is not None:
        scores["segments"] = review.segment_scores(fitted, inputs, y, labels, last)
    if level and (level[1:] or fitted.targets.classes is not None):
        scores |= coverages(fitted, inputs, y, level)
    if json:
        print_json(scores)
    else:
        by_target = scores.get("targets", {y.name if y.ndim == 1 else "": scores})
        print_scores(by_target, last, scores.get("nll_of"))
        if segments := scores.get("segments"):
            names = [name for name, value in segments[0].items() if value is not None]
            print()
            print_table([names, *([segment[name] for name in names] for segment in segments)])
            print(f"\n{notes.printable(review.segment_summary(segments))}")


def report(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None, options.written("By default MODEL's name, ending .html.")
    ] = None,
    level: Level = 0.9,
    *,
    positive: options.Positive = None,
    by: By = None,
    cost: Costs = None,
    pair: Annotated[
        list[str] | None, Option(metavar="COL", help="Give twice, to plot two inputs jointly.")
    ] = None,
    reading: Reading,
) -> None:
    """Write an HTML report on a model and a table.

    It shows how well the model predicts the table or, if the target is absent, what it predicts.
    """
    from dubito.cli.reading import Table, names_in
    from dubito.estimators.base import fitted_of
    from dubito.estimators.loading import load
    from dubito.prediction.outcomes import with_positive
    from dubito.report.page import ReportOptions, write_report

    output = output or model.with_suffix(".html")
    check_output(output, data, model)
    estimator = load(model)
    table = Table(data, reading, names_in(fitted_of(estimator)))
    fitted = fitted_of(estimator)
    estimator._adopt(replace(fitted, targets=with_positive(fitted.targets, positive)))
    wanted = ReportOptions(table.labels(by), options.costs(cost), pair)
    if table.has_targets(fitted):
        write_report(output, estimator, *table.rows_for(fitted), level, wanted)
    else:
        notes.note("The table has no values of the target, so the report cannot judge the model.")
        write_report(output, estimator, table.inputs_for(fitted), None, level, wanted)
    print(f"Wrote {output}.")


def cv(
    data: DataFile,
    problem: options.Problem,
    folds: Annotated[int, Option(help="The number of folds.")] = 5,
    level: Level = 0.9,
    json: AsJson = False,
    *,
    settings: options.Settings,
    reading: Reading,
) -> None:
    """Cross-validate, beside a linear model and boosted trees."""
    import pandas as pd
    from sklearn.base import is_classifier

    from dubito.cli.problem import prepare_fit
    from dubito.cli.reading import Table
    from dubito.data.date_parts import DateParts
    from dubito.data.location import location_columns
    from dubito.report import cross_validation

    if len(problem.target) > 1:
        raise ValueError("Cross-validation takes one --target. Run it for each.")
    table = Table(data, reading, problem.target)
    estimator, inputs, y = prepare_fit(table, problem, settings)
    known = cross_validation.rows_with_a_target(estimator, inputs, y)
    if not known.all():
        notes.note(f"Left out {checks.counted(int((~known).sum()), 'row')} with no target.")
    inputs, y = inputs[known], y[known]
    times, time = None, table.listed(problem.time)
    coordinates = location_columns(inputs, estimator.roles or {})
    groups = table.column(problem.group[-1])[known] if problem.group else None
    blocked: list[str] = []
    if time:
        frame = pd.concat(map(table.column, time), axis=1)
        date_parts = DateParts.of(frame, time) or DateParts(time[0])
        times = date_parts.completed(frame)[date_parts.name][known]
        splits = cross_validation.time_folds(times, folds)
    elif problem.location and coordinates:
        blocked = coordinates
        splits = cross_validation.place_folds(inputs[coordinates], folds, settings.seed, groups)
        say("Each fold holds out whole blocks of places.")
    elif groups is not None:
        splits = cross_validation.group_folds(groups, folds, settings.seed)
    else:
        splits = cross_validation.random_folds(y, folds, is_classifier(estimator), settings.seed)
        if coordinates:
            names = ",".join(coordinates)
            say(f"The folds are random. To score new regions, add --location {names}.")
    say(f"Fitting {folds} folds.")
    with on_cluster(settings.scheduler):
        scores = cross_validation.cross_validate(
            estimator,
            inputs,
            y,
            splits,
            level,
            lambda done: say(f"{done} of {folds} done."),
            times,
            blocked,
        )
    if json:
        print_json({"rows": scores["dubito"]["rows"], "folds": folds, **scores})
        return
    horizons, differences = scores.pop("horizons", None), scores.pop("differences", {})
    print_scores({_TITLES[name]: each for name, each in scores.items()}, level)
    if differences:
        print("\ndubito minus each, ± a standard error. Within two of those, it may be chance.\n")
        with_error = "{difference:+.3g} ± {se:.2g}".format_map
        print_by_name(
            "",
            {
                _TITLES[k]: {n: with_error(g) for n, g in differences[k].items()}
                for k in differences
            },
        )
    if horizons:
        print("\ndubito by the steps ahead, beside each series' last value:\n")
        print_by_name("steps", horizons)


def compare(
    data: DataFile,
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Two or more model files.")],
    json: AsJson = False,
    *,
    reading: Reading,
) -> None:
    """Rank models of one table by their leave-one-out score."""
    from dubito.cli.reading import Table
    from dubito.persistence.model_file import load
    from dubito.report.comparison import rank

    table, loaded = Table(data, reading), {str(path): load(path).fitted for path in models}
    if len({tuple(table.find(m.targets.names)) for m in loaded.values()}) > 1:
        raise ValueError("The models predict different columns. Compare models of one target.")
    ranking = rank(loaded, table.rows_for).reset_index()
    if json:
        print_json(ranking.to_dict("records"))
        return
    cells = ranking.astype(object).where(ranking.notna(), "")
    print_table([list(ranking), *cells.to_numpy().tolist()])
    print("\nHigher elpd is better. A difference within two se_diff may be chance.")
