import io
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import make_houses
from sklearn.metrics import average_precision_score

from dubito import load
from dubito.io.files import formats


def read(result):
    return pd.read_csv(io.StringIO(result.stdout))


def test_fit_predict_evaluate_for_a_number(dubito, regressor, houses):
    result = dubito("fit houses.csv --target price --drop band --effort quick")
    assert "Task: regression" in result.stderr
    assert "Sampling worked" in result.stdout

    table = read(dubito("predict houses.dubito houses.csv --level 0.5"))
    added = [f"price_{part}" for part in ("mean", "sd", "model_sd", "lower", "upper")]
    assert list(table) == ["area", "age", "zone", "price", "band", *added]
    np.testing.assert_allclose(table[added[3:]], regressor.predict_interval(houses[0], 0.5), 1e-6)

    result = dubito("evaluate houses.dubito houses.csv --json")
    assert list(json.loads(result.stdout)) == ["rows", "nll", "rmse", "crps", "coverage"]
    assert "fitted on these rows" in result.stderr


def test_fit_predict_evaluate_for_a_class(dubito):
    result = dubito("fit houses.csv --target band --drop price --effort quick -o m")
    assert "Task: classification" in result.stderr
    table = read(dubito("predict m houses.csv --only-predictions"))
    assert list(table) == ["band_predicted", "band_p_cheap", "band_p_dear", "band_p_fair"]
    scores = json.loads(dubito("evaluate m houses.csv --json").stdout)
    assert scores.pop("positive") is None
    assert list(scores) == ["rows", "log_loss", "accuracy", "brier", "auc", "average_precision"]
    assert scores["accuracy"] > 0.9


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit houses.csv --target prise", "Did you mean 'price'"),
        ("fit nothing.csv --target price", "nothing.csv"),
        ("fit houses.csv --target price --hidden wide", "or give widths"),
        ("fit houses.csv --target price --task guess", "Choose from 'regression'"),
        ("fit houses.csv --target price -o no/where", "does not exist"),
        ("fit houses.csv --target price -o houses.csv", "overwrite an input"),
        ("predict price.dubito houses.csv -o price.dubito", "overwrite an input"),
        ("predict houses.csv price.dubito", "not a dubito model"),
        ("predict price.dubito houses.csv --level 90", "between 0 and 1"),
    ],
)
def test_a_mistake_exits_2_with_one_message(dubito, line, message):
    result = dubito(line, code=2)
    assert message in result.stderr.splitlines()[-1]
    assert result.stdout == ""


def test_the_demo_runs_as_a_program(tmp_path):
    command = [sys.executable, "-m", "dubito", "demo", "--out", tmp_path / "demo"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = {line.split()[0]: line.split() for line in result.stdout.splitlines() if line}
    assert float(lines["dubito"][-3]) < 1.03 * float(lines["linear"][-3])
    assert "warning" not in result.stderr
    assert (tmp_path / "demo" / "report.html").exists()


def test_priors_update_and_compare(dubito):
    line = "fit houses.csv --target price --drop band --effort quick --hidden 4 -o sparse"
    dubito(f"{line} --prior spike_and_slab:slab_weight=0.3,bound=2 --likelihood student_t")
    assert "mean inclusion probability" in dubito("inspect sparse").stdout
    ranking = json.loads(dubito("compare houses.csv sparse price.dubito --json").stdout)
    assert {row["method"] for row in ranking} == {"leave-one-out"}
    assert ranking[0]["elpd"] > ranking[1]["elpd"]
    assert "nothing new" in dubito("update sparse houses.csv").stderr
    inputs, price = make_houses(seed=1)
    inputs.join(price).to_csv("more.csv", index=False)
    assert "320 rows" in dubito("update sparse more.csv").stdout
    assert "different columns" in dubito("compare houses.csv sparse band.dubito", code=2).stderr


def test_predict_streams_a_file_in_pieces(dubito, monkeypatch):
    whole = read(dubito("predict price.dubito houses.csv"))
    monkeypatch.setattr(formats, "PIECE_BYTES", 2000)
    pd.testing.assert_frame_equal(read(dubito("predict price.dubito houses.csv")), whole)


def test_report_and_suggest(dubito):
    dubito("report price.dubito houses.csv")
    assert "rows were used in training" in Path("price.html").read_text("utf-8")
    table = read(dubito("suggest price.dubito houses.csv -n 3 --goal minimize"))
    assert table["price"].tolist() == pd.read_csv("houses.csv")["price"][table["row"] - 1].tolist()
    assert table["price"].max() < 120


@pytest.mark.parametrize(
    "stop", [signal.SIGINT, pytest.param(signal.SIGKILL, marks=pytest.mark.slow)]
)
def test_a_stopped_command_resumes(dubito, stop):
    line = "fit houses.csv --target price --drop band --effort quick --checkpoint run"
    with subprocess.Popen(
        [sys.executable, "-m", "dubito", *line.split(), "--draws", "200000"]
    ) as fit:
        while not Path("run").exists() and fit.poll() is None:
            time.sleep(0.05)
        fit.send_signal(stop)
    assert fit.returncode == (130 if stop == signal.SIGINT else -stop)
    dubito(line)
    resumed, unbroken = (
        read(dubito(f"predict {name}.dubito houses.csv")) for name in ("houses", "price")
    )
    pd.testing.assert_frame_equal(resumed, unbroken)


def test_a_range_is_a_wall_and_the_fit_says_what_it_chose(dubito):
    fit = "fit houses.csv --target price --drop band --effort quick"
    assert "stated range runs up to 100" in dubito(f"{fit} --range ,100", 2).output
    assert "--range takes LOW,HIGH" in dubito(f"{fit} --range 0-100", 2).output
    said = dubito(f"{fit} --range -50, -o walled.dubito")
    assert "Likelihood for 'price': clipped" in said.output
    assert "for a number with flexible noise, from -50 up.\n" in said.output
    assert load("walled.dubito").target_range_ == (-50, np.inf)


def test_scores_and_explanations_name_their_class(dubito):
    rng = np.random.default_rng(0)
    a = rng.normal(size=300)
    rows = pd.DataFrame({"a": a, "risk": np.where(a + rng.normal(size=300) > 0.8, "bad", "good")})
    rows.to_csv("loans.csv", index=False)
    fitted = dubito("fit loans.csv --target risk --effort quick -o m").stdout
    assert fitted.startswith("On 60 rows held out of the fit: log loss")
    chances = read(dubito("predict m loans.csv"))
    for flag, name in (("", "bad"), ("--positive good", "good")):
        scores = json.loads(dubito(f"evaluate m loans.csv --json {flag}").stdout)
        expected = average_precision_score(rows["risk"] == name, chances[f"risk_p_{name}"])
        assert (scores["positive"], scores["average_precision"]) == (name, pytest.approx(expected))
        assert f"of the class '{name}'" in dubito(f"evaluate m loans.csv {flag}").stdout
        assert f"P(risk = {name})" in dubito(f"explain m loans.csv {flag}").stderr
        assert f"P(risk = {name})" in dubito(f"contrast m loans.csv --set a=0 {flag}").stderr
    assert "Unknown class 'ugly'" in dubito("evaluate m loans.csv --positive ugly", code=2).stderr
    dubito("fit loans.csv --target risk --effort quick --positive good -o m")
    assert json.loads(dubito("evaluate m loans.csv --json").stdout)["positive"] == "good"


def test_a_fit_prints_each_problem_once(dubito):
    result = dubito("fit houses.csv --target price --drop band --effort quick --draws 4 -o few")
    assert (result.stdout + result.stderr).count("Too few draws") == 1
