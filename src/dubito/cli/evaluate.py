"""`dubito evaluate`."""

from dubito.cli.options import AsJson, DataFile, Level, ModelFile
from dubito.cli.output import print_json, print_scores
from dubito.common import checks, notes


def evaluate(model: ModelFile, data: DataFile, level: Level = 0.9, json: AsJson = False) -> None:
    """Score a model on a table whose targets are known."""
    from dubito.cli.problem import targets_of
    from dubito.estimators.loading import load
    from dubito.evaluation.scores import is_training_table, score
    from dubito.tables.reader import read_table

    checks.fraction("--level", level)
    estimator, frame = load(model), read_table(data)
    y = targets_of(estimator, frame)
    scores = score(estimator, frame, y, level)
    if is_training_table(estimator, y):
        notes.note("The model was fitted on these rows, so expect worse scores on new ones.")
    if json:
        print_json(scores)
    else:
        print_scores(scores.get("targets", {y.name if y.ndim == 1 else "": scores}), level)
