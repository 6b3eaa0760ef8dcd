"""Real tables as they are published: the defaults beside the usual tools.

Classes are scored by five-fold log loss, and numbers on a held-out fifth of the rows. The peers get
dubito's plain encoding of the columns.
"""

import argparse
import json
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold

import dubito
from benchmarks.common import RESULTS, Results
from dubito.report.cross_validation import plainly_encoded

CLASSES = {"titanic": "Survived", "ionosphere": "class", "glass": "type", "penguins": "species"}
NUMBERS = {"diamonds": "price", "bike-hour": "cnt"}
LEAKS = ["casual", "registered"]  # they sum to bike-hour's target
CLASSIFIERS = {
    "logistic": GridSearchCV(
        LogisticRegression(max_iter=2000), {"C": [0.01, 0.1, 1, 10, 100]}, scoring="neg_log_loss"
    ),
    "forest": ensemble.RandomForestClassifier(500, random_state=0),
    "boosting": CalibratedClassifierCV(ensemble.HistGradientBoostingClassifier(), cv=3),
}


def encoded(kind: Any, x: Any, y: Any, x_test: Any) -> tuple[np.ndarray, np.ndarray]:
    rows = plainly_encoded(kind(), x, y)
    return rows.x, rows.schema.encode(x_test).values


def classify(tool: str, arguments: dict[str, Any], x: Any, y: Any, x_test: Any, y_test: Any) -> Any:
    if tool == "dubito":
        model = dubito.BNNClassifier(random_state=0, **arguments)
    else:
        model, (x, x_test) = CLASSIFIERS[tool], encoded(dubito.BNNClassifier, x, y, x_test)
    probabilities = model.fit(x, y).predict_proba(x_test)
    return {"log loss": log_loss(y_test, probabilities, labels=model.classes_)}


def regress(tool: str, arguments: dict[str, Any], x: Any, y: Any, x_test: Any, y_test: Any) -> Any:
    if tool == "dubito":
        model = dubito.BNNRegressor(random_state=0, **arguments).fit(x, y)
        found = model.predict_distribution(x_test)
        mean, nll = found.mean, -found.log_density(y_test).mean()
    elif tool == "ngboost":
        from ngboost import NGBRegressor

        x, x_test = encoded(dubito.BNNRegressor, x, y, x_test)
        found = NGBRegressor(verbose=False, random_state=0).fit(x, y).pred_dist(x_test)
        mean, nll = found.loc, -found.logpdf(y_test).mean()
    else:
        x, x_test = encoded(dubito.BNNRegressor, x, y, x_test)
        model = ensemble.HistGradientBoostingRegressor(max_iter=1000, random_state=0)
        mean, nll = model.fit(x, y).predict(x_test), None
    return {"nll": nll, "rmse": float(np.sqrt(np.mean((mean - y_test) ** 2)))}


def timed(*call: Any) -> dict[str, Any]:
    began = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        return call[0](*call[1:]) | {"seconds": time.perf_counter() - began}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of NAME.csv")
    parser.add_argument("--tables", nargs="+", default=[*CLASSES, *NUMBERS])
    parser.add_argument("--tools", nargs="+", help="leave the others out")
    parser.add_argument("--arguments", type=json.loads, default={}, help="dubito's, as JSON")
    parser.add_argument("--out", type=Path, default=RESULTS / "real_tables.jsonl")
    options = parser.parse_args()
    results, records = Results(options.out), []
    for table in options.tables:
        x = dubito.read_table(options.data / f"{table}.csv").drop(columns=LEAKS, errors="ignore")
        y = x.pop((CLASSES | NUMBERS)[table]).to_numpy()
        if table in CLASSES:
            folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(x, y))
            measure, tools = classify, ["dubito", *CLASSIFIERS]
        else:
            folds = [next(KFold(5, shuffle=True, random_state=0).split(x))]
            measure, tools = regress, ["dubito", "boosting", "ngboost"]
        for tool in (tool for tool in tools if tool in (options.tools or tools)):
            for fold, (train, test) in enumerate(folds):
                split = x.iloc[train], y[train], x.iloc[test], y[test]
                run = partial(timed, measure, tool, options.arguments, *split)
                records.append(results.get({"table": table, "tool": tool, "fold": fold}, run))
    means = pd.DataFrame(records).drop(columns="fold").groupby(["table", "tool"], sort=False).mean()
    print(means.round(3).to_string())


if __name__ == "__main__":
    main()
