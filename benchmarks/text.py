"""Tables with free text, beside CatBoost's text features and TF-IDF with a linear model.

The loss is the RMSE or the log loss, on the suite's folds. "noise" adds a column of random words to
ordinary tables, and gives the loss as a ratio to that without it.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import compose, impute, linear_model, metrics, pipeline, preprocessing
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks import ordinary
from benchmarks.common import RESULTS, Results
from dubito import BNNClassifier, BNNRegressor


def _model(tool: str, x: pd.DataFrame, texts: list[str], classify: bool) -> Any:
    labels = [own for own in x.select_dtypes(exclude="number") if own not in texts]
    if tool == "dubito":
        return (BNNClassifier if classify else BNNRegressor)(random_state=0)
    if tool == "catboost":
        import catboost

        kind = catboost.CatBoostClassifier if classify else catboost.CatBoostRegressor
        quiet = {"verbose": False, "allow_writing_files": False, "thread_count": 1}
        return kind(cat_features=labels, text_features=texts, **quiet)
    numbers = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    runs = partial(TfidfVectorizer, analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    columns = compose.make_column_transformer(
        *((make(min_df=2), own) for own in texts for make in (runs, TfidfVectorizer)),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), labels),
        (numbers, list(x.select_dtypes("number"))),
    )
    if classify:
        return pipeline.make_pipeline(columns, linear_model.LogisticRegression(max_iter=500))
    return pipeline.make_pipeline(columns, linear_model.RidgeCV(np.logspace(-2, 2, 9)))


def measure(tool: str, table: ordinary.Table, texts: list[str]) -> dict[str, float]:
    losses, seconds, classify = [], 0.0, table.task == "class"
    if tool != "dubito":
        words = table.x.select_dtypes(exclude="number")
        table = table._replace(x=table.x.assign(**words.fillna("").astype(str)))
    for x, y, x_test, y_test in table.folds():
        model, began = _model(tool, x, texts, classify), time.process_time()
        with warnings.catch_warnings(action="ignore"):
            model.fit(x, y)
            seconds += time.process_time() - began
            losses.append(
                metrics.log_loss(y_test, model.predict_proba(x_test), labels=model.classes_)
                if classify
                else metrics.mean_squared_error(y_test, model.predict(x_test))
            )
    return {"loss": np.mean(losses) ** (1 if classify else 0.5), "seconds": seconds / len(losses)}


def with_noise(table: ordinary.Table) -> ordinary.Table:
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("abcdefghiklmnoprstu"), 6)) for _ in range(300)]
    remarks = [" ".join(rng.choice(words, 6)) for _ in table.y]
    return table._replace(x=table.x.assign(remarks=remarks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["tables", "noise"])
    parser.add_argument("file", type=Path, help="for tables, with the columns kind and text too")
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--tools", nargs="+", default=["dubito", "tf-idf", "catboost"])
    parser.add_argument("--out", type=Path, default=RESULTS / "text.jsonl")
    options = parser.parse_args()
    results, lines = Results(options.out), []
    if options.case == "noise":
        for table in ordinary.load(options.file, options.tables):
            for tool, own in {"plain": table, "noise": with_noise(table)}.items():
                key = {"table": table.name, "tool": tool}
                lines.append(results.get(key, partial(measure, "dubito", own, [])))
    else:
        listed = pd.read_csv(options.file, index_col="source").query("kind == 'text'")["text"]
        names = options.tables or [own.split("/")[1] for own in listed.index]
        for table in ordinary.load(options.file, names):
            if table.task == "class":
                common = table.y.map(table.y.value_counts()) >= 15
                table = table._replace(x=table.x[common], y=table.y[common])
            for tool in options.tools:
                run = partial(measure, tool, table, listed[table.name].split())
                lines.append(results.get({"table": table.name, "tool": tool}, run))
    print(pd.DataFrame(lines).pivot(index="table", columns="tool", values=["loss", "seconds"]))


if __name__ == "__main__":
    main()
