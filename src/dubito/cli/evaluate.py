"""`dubito evaluate`."""

from dubito.cli.options import AsJson, DataFile, Level, ModelFile, Reading
from dubito.cli.output import print_json, print_scores
from dubito.common import checks, notes


def evaluate(
    model: ModelFile, data: DataFile, *, level: Level = 0.9, json: AsJson = False, reading: Reading
) -> None:
    """Score a model on a table whose targets are known."""
    from dubito.cli.reading import Table
    from dubito.estimators.loading import load
    from dubito.evaluation.scores import is_training_table, score

    checks.fraction("--level", level)
    estimator, table = load(model), Table(data, reading)
    inputs, y = table.rows_for(estimator._fitted)
    scores = score(estimator, inputs, y, level)
    if is_training_table(estimator, inputs, y):
        notes.note("The model was fitted on these rows, so expect worse scores on new ones.")
    if json:
        print_json(scores)
    else:
        print_scores(scores.get("targets", {y.name if y.ndim == 1 else "": scores}), level)
