"""Read the treatment role, and learn each row's propensity for each level of the treatment."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from dubito.common import checks
from dubito.common.arrays import Floats, Ints
from dubito.common.specs import tupled
from dubito.data.columns.category import Category
from dubito.data.roles import named_columns
from dubito.data.schema import Schema
from dubito.io.cells.labels import match_labels, to_labels
from dubito.io.cells.parser import tidy
from dubito.io.frames import as_frame
from dubito.model.terms.treatment import LARGEST_NUMBER, Treatment

_MOST_LEVELS, _LEAST_ROWS = 8, 3
_PENALTIES = np.geomspace(1e-3, 10, 5)  # These are scikit-learn's C, the prior variance of a slope.


def treatment_column(X: Any, roles: Mapping[str, Any]) -> tuple[str, str | None] | None:
    """Return the treatment's column and any control that the user named, as in arm=placebo."""
    if (given := roles.get("treatment")) is None:
        return None
    if isinstance(given, list | tuple):
        raise ValueError(f"The role 'treatment' takes one column, and was given {given!r}.")
    frame = as_frame(X)[0]
    name, control = next(named_columns(frame.columns, [given], "treatment"))
    if control is None and isinstance(frame[name].dtype, pd.CategoricalDtype):
        control = to_labels(frame[name].dropna().sort_values()[:1]).iloc[0]
    return name, control


def learn_treatment(
    schema: Schema, x: Floats, weight: Floats, name: str, control: Any
) -> Treatment:
    """Return the treatment's term, with the propensity fitted to those rows."""
    column = next(column for column in schema.columns if column.name == name)
    if type(column) is not Category or not 2 <= len(column.levels) <= _MOST_LEVELS:
        raise ValueError(
            f"The treatment {name!r} must have 2 to {_MOST_LEVELS} levels, and no other role. "
            "For a dose, group its values, or leave the role out and use contrast."
        )
    if column.missing:
        raise ValueError(
            f"The treatment {name!r} is missing in {checks.counted(column.missing, 'row')}. Fill "
            "those in, or leave those rows out."
        )
    feature, codes = schema.find(name)[1].start, 1 + _control_first(column, control)
    arms = np.argmax(x[:, feature, None] == codes, axis=1)
    if np.bincount(arms, minlength=len(codes)).min() < _LEAST_ROWS:
        raise ValueError(
            f"Each level of the treatment {name!r} needs at least {_LEAST_ROWS} distinct rows. "
            "Join the rare levels, or leave their rows out."
        )
    coded = [*schema.coded_features[0], *schema.coded_features[1]]
    numbers = np.delete(np.arange(x.shape[1]), coded)
    sizes = {at: size for at, size in schema.coded_features[0].items() if at != feature}
    values = np.clip(x[:, numbers], -LARGEST_NUMBER, LARGEST_NUMBER)
    indicators = [sparse.eye(n, format="csr")[x[:, at].astype(int)] for at, n in sizes.items()]
    design = np.hstack([np.zeros((len(x), 1)), values, values**2 / 2])
    design = sparse.hstack([design, *indicators], format="csr") if indicators else design
    slopes = _logistic_regression(design, arms, weight)
    slopes, *tables = np.split(slopes, np.cumsum([1 + 2 * len(numbers), *sizes.values()])[:-1], 1)
    return Treatment(
        lines=(len(codes) - 1) * (2 + len(numbers)) + 1,
        column=name,
        feature=feature,
        codes=tuple(codes.tolist()),
        numbers=tuple(numbers.tolist()),
        slopes=tupled(slopes.tolist()),
        tables=tupled([[at, table.tolist()] for at, table in zip(sizes, tables, strict=True)]),
        rows=float(len(x)),
    )


def _control_first(column: Category, control: Any) -> Ints:
    """Return the levels' positions in sorted order, but for the control, which is False or 0."""
    levels = pd.Series(column.levels)
    values = pd.to_numeric(levels, errors="coerce")
    order = np.argsort((levels.str.lower() if values.isna().any() else values).to_numpy())
    first = np.append(np.flatnonzero(values == 0), order[0])[0]
    if control is not None and (first := match_labels([tidy(control)], column.levels)[0]) < 0:
        checks.one_of(f"control level of {column.name!r}", str(control), column.levels)
    return np.append(first, order[order != first])


def _logistic_regression(design: Any, arms: Ints, weight: Floats) -> Floats:
    """Return each level's coefficients, under the ridge penalty that cross-validation prefers.

    The design's first column is empty, and its coefficient is the intercept.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import log_loss
    from sklearn.model_selection import StratifiedKFold

    def fitted(penalty: float, rows: Any) -> Any:
        model = LogisticRegression(C=penalty, max_iter=2000, tol=1e-3)
        return model.fit(design[rows], arms[rows], sample_weight=weight[rows] / weight.mean())

    folds = list(StratifiedKFold(_LEAST_ROWS, shuffle=True, random_state=0).split(arms, arms))

    def loss(penalty: float) -> float:
        total = 0.0
        for seen, unseen in folds:
            chances = fitted(penalty, seen).predict_proba(design[unseen])
            total += log_loss(arms[unseen], chances, sample_weight=weight[unseen])
        return total

    model = fitted(min(_PENALTIES, key=loss), slice(None))
    slopes = np.column_stack([model.intercept_, model.coef_[:, 1:]])
    return slopes if len(slopes) > 1 else np.vstack([0 * slopes, slopes])
