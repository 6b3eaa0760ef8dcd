"""`dubito evaluate`."""

from dubito.cli.options import AsJson, DataFile, Level, ModelFile, Reading
from dubito.cli.output import print_json, print_scores
from dubito.common import checks


def evaluate(
    model: ModelFile, data: DataFile, *, level: Level = 0.9, json: AsJson = False, reading: Reading
) -> None:
    """Score a model on a table whose targets are known."""
    from dubito.cli.reading import Table
    from dubito.fitted.model_file import load
    from dubito.report.scores import score

    checks.fraction("--level", level)
    fitted = load(model).fitted
    inputs, y = Table(data, reading).rows_for(fitted)
    scores = score(fitted, inputs, y, level)
    if json:
        print_json(scores)
    else:
        print_scores(scores.get("targets", {y.name if y.ndim == 1 else "": scores}), level)
