"""Ridge or logistic regression on the training features: the baseline of a fit's own check."""

from collections.abc import Callable

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.training.table import Training

_MOST_ROWS = 5000
_PENALTIES = 10.0 ** np.arange(-3, 5)


def plain_predictions(table: Training, unknown: int | None) -> Callable[[Ints, Ints], Floats]:
    """From rows to fit and rows to predict, to (outcomes, rows). It goes without one feature."""
    import joblib  # both are slow to import, and only a fit needs them
    from sklearn import linear_model

    x = table.uncoded()
    x = x if unknown is None else x * (np.arange(x.shape[1]) != unknown)
    size = np.ones(len(x)) * np.ravel(table.fields.get("exposure", table.fields.get("trials", 1)))

    def of_number(y: Floats, weight: Floats, seen: Ints, new: Ints) -> Floats:
        seen = seen[weight[seen] > 0][:_MOST_ROWS]
        if len(seen) < 2 or not len(new):
            return np.full(len(new), np.average(y[weight > 0]))
        rates, weight = y[seen] / size[seen], (weight * size)[seen]
        ridge = linear_model.RidgeCV(_PENALTIES).fit(x[seen], rates, weight / weight.mean())
        return ridge.predict(x[new]) * size[new]

    def of_classes(seen: Ints, new: Ints) -> Floats:
        seen, count = seen[:_MOST_ROWS], len(table.targets.classes)
        codes, weight = table.y[0, seen].astype(int), table.weight[0, seen]
        chances = np.zeros((count, len(new)))
        chances[codes[0]] = 1
        if np.ptp(codes) and len(new):
            strength = min(1.0, 10 / x.shape[1])
            logistic = linear_model.LogisticRegression(C=strength, max_iter=2000, tol=1e-3)
            chances[np.unique(codes)] = logistic.fit(x[seen], codes, weight).predict_proba(x[new]).T
        return (weight.sum() * chances + 1 / count) / (weight.sum() + 1)

    def predict(seen: Ints, new: Ints) -> Floats:
        with joblib.parallel_config("sequential"):
            if table.targets.classes is not None:
                return of_classes(seen, new)
            each = zip(table.y, table.weight, strict=True)
            return np.array([of_number(y, weight, seen, new) for y, weight in each])

    return predict
