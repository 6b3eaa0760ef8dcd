"""Small model files of each kind, and the answers that they gave when they were saved.

`python tests/saved_models.py KIND...` writes those of the present format version.
"""

import io
import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from typer.testing import CliRunner

import dubito
from dubito import BNNClassifier, BNNRegressor
from dubito.cli.app import app

FILES = Path(__file__).parent / "promises" / "files"
SMALL = {"effort": "quick", "draws": 10, "random_state": 0}


def table(rows=40, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "b": rng.lognormal(size=rows)}).round(3)
    frame["kind"] = rng.choice(["p", "q", "r"], rows)
    signal = np.sin(frame["a"]) + 0.5 * (frame["kind"] == "q")
    frame.loc[::9, "b"] = np.nan
    return frame, signal.rename("y"), rng


def numbers(seed=0):
    frame, signal, rng = table(seed=seed)
    return frame, (10 + 3 * signal + rng.normal(size=len(frame))).round(3)


def classes(cuts):
    frame, y = numbers()
    return frame, pd.Series(np.array(list("uvw"))[np.digitize(y, cuts)], name="y")


def counts():
    frame, signal, rng = table()
    return frame, pd.Series(rng.poisson(np.exp(1 + signal)), name="y")


def targets():
    frame, y = numbers()
    return frame, pd.DataFrame({"y": y, "z": 1e6 - 50 * numbers(1)[1]})


def repeated_values():
    rng = np.random.default_rng(0)
    batch = rng.integers(70, size=2000)
    frame = pd.DataFrame({"reading": 20 + batch / 10, "a": rng.normal(size=2000).round(3)})
    y = frame["a"] + rng.normal(size=70)[batch] + 0.3 * rng.normal(size=2000)
    return frame, y.round(3).rename("y")


def twin_sensors():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(2000, 1)) + 0.03 * rng.normal(size=(2000, 3))).round(4)
    y = np.sin((x[:, 0] - x[:, 1]) / 0.015) + 0.1 * rng.normal(size=2000)
    frame = pd.DataFrame(x, columns=list("abc"))
    return frame, pd.Series(y.round(3), name="y")


def shaped(column):
    frame, y = numbers()
    frame["rest"] = 1 - frame["a"]
    columns = {
        "amounts": np.exp(y / 4).round(2) * (y > 9),
        "shares": ((y - 8) / 5).clip(0, 1).round(3),
        "ratings": (y - 7).round().clip(1, 5),
    }
    return frame, pd.DataFrame(columns).loc[:, column]


def measured():
    frame, y = numbers()
    frame = frame.assign(status=np.where(y < 12, "dead", "alive"), years=1 + np.arange(40) % 3)
    return frame, y.clip(upper=12)


def successes():
    frame, y = counts()
    return frame.assign(n=y + np.arange(40) % 5 + 1), y


def in_time():
    """Two shops' months. The fit's own rows are the last, and the first five lie after them."""
    frame, y = numbers()
    months = (np.arange(40) // 2 + 600).astype("M8[M]").astype("M8[D]").astype(str)
    frame = frame.assign(kind=["p", "q"] * 20, month=months)
    return frame[::-1].reset_index(drop=True), (y + np.arange(40) / 4)[::-1].reset_index(drop=True)


def remarks():
    frame, y = numbers()
    return frame.assign(note=np.where(y > 10, "up", "low")), y


def places():
    """The surface is too rough for the network, so the fit has a local term."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(1)
    frame = pd.DataFrame(rng.random((2000, 3)), columns=["a", "east", "north"]).round(4)
    waves = np.cos(frame[["east", "north"]].to_numpy() @ fixed.normal(0, 70, (2, 60)))
    y = 2 * frame["a"] + waves.sum(axis=1) / 30**0.5 + rng.normal(0, 0.2, 2000)
    return frame, y.round(3).rename("y")


def plain(likelihood, **more):
    return BNNRegressor((3,), likelihood=likelihood, **more)


KINDS = {
    "default": (BNNRegressor(), numbers),
    "two-classes": (BNNClassifier((3,), output_bound=3), lambda: classes([11])),
    "three-classes": (BNNClassifier(), lambda: classes([9, 12])),
    "poisson": (plain("poisson", output_bound=8), counts),
    "negative-binomial": (plain("negative_binomial"), counts),
    "log-normal": (plain("log_normal"), numbers),
    "student-t": (plain("student_t:scale=half_normal", prior="hierarchical"), numbers),
    "fixed-noise": (plain("gaussian:scale=1.5", standardize=False, output_bound=12), numbers),
    "targets": (plain("auto"), targets),
    "targets-mixture": (plain("normal_mixture"), targets),
    "calibrated": (plain("auto"), numbers),
    "calibrated-counts": (plain("poisson"), counts),
    "updated": (plain("auto"), numbers),
    "grown": (BNNRegressor(), numbers),
    "soft": (plain("auto"), lambda: (numbers()[0], numbers()[1] / 17)),
    "width": (BNNRegressor("adaptive:max_width=4,per_layer=true"), numbers),
    "resolution": (BNNRegressor("besov:max_resolution=3"), numbers),
    "sparse": (plain("gaussian", prior="spike_and_slab"), numbers),
    "offsets": (BNNRegressor(), repeated_values),
    "whitening": (BNNRegressor(), twin_sensors),
    "amounts": (plain("inflated", target_range=(0, 90)), lambda: shaped("amounts")),
    "shares": (plain("inflated(family=beta,at=0/1)"), lambda: shaped("shares")),
    "ratings": (plain("rounded(low=1,high=5)"), lambda: shaped("ratings")),
    "guessed": (plain("auto", target_range={"shares": (0, 1)}), lambda: shaped(slice(None))),
    "roles": (plain("auto", roles={"event": "status", "exposure": 4, "group": "kind"}), measured),
    "trials": (plain("auto", roles={"trials": "n"}), successes),
    "time": (BNNRegressor(roles={"time": "month", "group": "kind"}), in_time),
    "location": (BNNRegressor(roles={"location": ["east", "north"]}), places),
    "directions": (BNNRegressor(monotonic_cst={"a": 1}), numbers),
    "text": (plain("auto", column_kinds={"note": "text"}), remarks),
    "ordinal": (BNNClassifier((3,), likelihood="ordinal"), lambda: shaped("ratings")),
}


def answers(path, X, y, folder):
    """What a model file says of a table, from Python and from the command."""
    model, rows = dubito.load(path), X[:5]
    found = model.predict_distribution(rows)
    said = {
        "predict": model.predict(rows),
        "relevance": model.relevance(),
        "partial dependence": model.partial_dependence(rows, 0)["mean"][::7],
        "knows its rows": model.leave_one_out(X, y)["pareto_k"].any(),
        "warnings": model.diagnostics_.warnings,
        "arguments": {name: repr(value) for name, value in model.get_params().items()},
    }
    said |= {name: value for name, value in vars(model).items() if name.endswith("_")}
    said["diagnostics_"] = [model.diagnostics_.rhat, model.diagnostics_.instability]
    if isinstance(model, BNNClassifier):
        said |= {name: getattr(found, name) for name in ("probabilities", "model_entropy")}
    else:
        said |= {name: getattr(found, name) for name in ("std", "model_std", "noise_std")}
        said |= {name: getattr(found, name)(y[:5]) for name in ("cdf", "log_density", "crps")}
        said |= {of: model.predict_interval(rows, 0.8, of) for of in ("observation", "mean")}
    pd.concat([rows, y[:5]], axis=1).to_csv(folder / "rows.csv", index=False)
    predicted, scores = (
        CliRunner().invoke(app, [command, str(path), str(folder / "rows.csv"), flag]).stdout
        for command, flag in (("predict", "--only-predictions"), ("evaluate", "--json"))
    )
    said["dubito predict"] = pd.read_csv(io.StringIO(predicted)).to_dict("list")
    said["dubito evaluate"] = json.loads(scores)
    return json.loads(json.dumps(said, default=lambda value: np.asarray(value).tolist()))


def record(kind, folder):
    model, make = KINDS[kind]
    X, y = make()
    first = 6 * (kind == "time")
    model.set_params(**SMALL).fit(X[first:], y[first:])
    if kind.startswith("calibrated"):
        model.calibrate(X[::-1], y)
    if kind == "grown":
        model.update(numbers(1)[0].assign(kind="later"), numbers(1)[1])
    if kind == "updated":
        model.update(*numbers(1))
    if len(X) > 100:  # too many to keep, so gaps and new values are tried instead
        X, y = X[:5].copy(), y[:5]
        X.iloc[1, 1], X.iloc[2, 0] = np.nan, X.iloc[2, 0] + 0.01
    model.save(folder / "model")
    with open(folder / "model", "rb") as file:
        version = json.loads(file.read(int.from_bytes(file.read(8), "little")))["__metadata__"]
    path = FILES / f"v{version['version']}-{kind}.dubito"
    path.write_bytes((folder / "model").read_bytes())
    entries = {"X": X.to_dict("list"), "y": pd.DataFrame(y).to_dict("list")}
    entries |= answers(path, X, y, folder)
    lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
    path.with_suffix(".answers").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    import tempfile

    from dubito.design import gaussian_process

    gaussian_process._DRAWS, gaussian_process._FREQUENCIES = 4, 16  # to keep the files small

    with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or KINDS:
            record(name, Path(scratch))
