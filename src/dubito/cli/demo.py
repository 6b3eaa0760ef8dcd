"""The `dubito demo` command, which needs no data from the user."""

import time
from pathlib import Path
from typing import Annotated

from typer import Option

from dubito.cli.running import print_scores, print_table, say


def demo(
    out: Annotated[
        Path, Option(metavar="DIR", help="Where to write the tables, the model and its report.")
    ] = Path("dubito-demo"),
) -> None:
    """Try dubito on scikit-learn's diabetes table.

    The fit is scored on held-out rows, beside a linear model.
    """
    from sklearn.datasets import load_diabetes
    from sklearn.model_selection import train_test_split

    from dubito.estimators.base import fitted_of
    from dubito.estimators.regressor import BNNRegressor
    from dubito.io.files.writer import write_table
    from dubito.prediction.table import beside, prediction_table
    from dubito.report.cross_validation import linear_scores
    from dubito.report.page import write_report
    from dubito.report.scores import score

    out.mkdir(parents=True, exist_ok=True)
    inputs, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    x_train, x_test, y_train, y_test = train_test_split(
        inputs, y.rename("progression"), random_state=0
    )
    say(f"Predicting a year's progression of diabetes, from {len(x_train)} patients.")
    began = time.perf_counter()
    model = BNNRegressor(random_state=0, verbose=True).fit(x_train, y_train)
    say(f"Fitted in {time.perf_counter() - began:.1f} s.")
    print(model.diagnostics_, end="\n\n")

    predictions = prediction_table(fitted_of(model), x_test, [0.9])
    print("Five held-out patients, with 90% intervals:")
    shown = predictions.iloc[:5, [0, 3, 4]].assign(observed=y_test.to_numpy()[:5]).round()
    print_table([["predicted", "lower", "upper", "observed"], *shown.to_numpy(int).tolist()], 0)
    print("\nHeld-out scores:")
    baseline = linear_scores(model, x_train, y_train, x_test, y_test, level=0.9)
    print_scores({"dubito": score(fitted_of(model), x_test, y_test), "linear model": baseline}, 0.9)
    model.set_params(verbose=False).save(out / "diabetes.dubito")
    write_table(x_train.join(y_train), out / "patients.csv")
    write_table(x_test.join(y_test), out / "new.csv")
    write_table(beside(x_test.join(y_test), predictions), out / "predictions.csv")
    write_report(out / "report.html", model, x_test, y_test, 0.9)
    print(f"\nOpen {out / 'report.html'} to see the fit.")
