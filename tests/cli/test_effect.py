"""The treatment from the command line, and in the report."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

from dubito import load
from dubito.cli.app import app
from dubito.estimators.base import fitted_of
from dubito.explain.effects import arms_of, treatment_of
from dubito.report.treatment import balance


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The drug adds 2, and older patients are likelier to get it."""
    folder, rng = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    age, sex = rng.normal(size=300), rng.choice(["f", "m"], 300)
    treated = rng.random(300) < expit(0.8 * age)
    table = pd.DataFrame({"age": age, "sex": sex, "arm": np.where(treated, "drug", "placebo")})
    table = table.assign(w=rng.uniform(0.5, 1.5, 300), y=age + 2 * treated + rng.normal(size=300))
    table.to_csv(data := folder / "t.csv", index=False)
    options = "--target y --treatment arm --control placebo --weight w --effort quick -o"
    result = CliRunner().invoke(app, ["fit", str(data), *options.split(), str(folder / "m")])
    assert result.exit_code == 0, result.output
    return folder / "m", table, result.stdout


@pytest.fixture
def model(dubito, study):
    Path("m.dubito").write_bytes(study[0].read_bytes())
    study[1].to_csv("t.csv", index=False)
    return load("m.dubito")


def test_fit_and_effect_print_the_average_against_the_control(dubito, model, study):
    printed = dubito("effect m.dubito").stdout
    assert "against arm = placebo" in printed
    assert printed in study[2]
    (record,) = json.loads(dubito("effect m.dubito --on treated --level 0.99 --json").stdout)[
        "effects"
    ]
    assert record == {"level": "drug", **model.effect(on="treated", level=0.99).iloc[0]}
    assert record["lower"] < 2 < record["upper"]


def test_segments_have_the_weighted_effects_of_python(dubito, model, study):
    records = json.loads(dubito("effect m.dubito t.csv --by sex --json").stdout)["effects"]
    assert [record["segment"] for record in records] == [{"sex": "f"}, {"sex": "m"}]
    expected = model.effect(study[1].drop(columns="y"), by="sex")["mean"]
    assert [record["mean"] for record in records] == pytest.approx(list(expected))


def test_mistakes_name_their_remedies(dubito, model):
    assert "DATA" in dubito("effect m.dubito --by sex", 2).stderr
    assert "--treatment" in dubito("effect price.dubito", 2).stderr
    assert "Add --treatment" in dubito("cv t.csv --target y --control drug", 2).stderr
    assert "is a target" in dubito("fit t.csv --target y --treatment y", 2).stderr


def test_contrast_gives_its_average_and_names_the_role_only_without_it(
    dubito, model, study, houses
):
    rows = study[1].drop(columns="y")
    change = model.contrast(rows.assign(arm="drug"), rows.assign(arm="placebo"))
    assert list(change.attrs["average"]) == list(change)
    assert change.attrs["average"]["mean"] == pytest.approx(change["mean"].mean())
    assert "--treatment" not in dubito("contrast m.dubito t.csv --set arm=drug").stderr
    name = houses[0].select_dtypes("number").columns[0]
    setting = f"--set {name}={houses[0][name].median()}"
    assert "--treatment" in dubito(f"contrast price.dubito houses.csv {setting}").stderr


def test_weighting_balances_the_confounder(model, study):
    fitted, rows = fitted_of(model), study[1].drop(columns=["y", "w"])
    term, inputs = treatment_of(fitted.posterior), fitted.schema.encode(rows)
    chances = term.propensities(inputs.values.T)
    differences = balance(fitted, fitted.schema.select(rows), term, arms_of(term, inputs), chances)
    ages = rows.groupby("arm")["age"]
    expected = np.ptp(ages.mean()) / ages.var(ddof=0).mean() ** 0.5
    assert list(differences.index) == ["age", "sex"]
    assert differences.loc["age", "before"] == pytest.approx(expected)
    assert differences.loc["age", "after"] < expected / 2


def test_the_report_has_the_effect_the_overlap_and_the_balance(dubito, model, study):
    study[1].drop(columns="y").to_csv("new.csv", index=False)
    dubito("report m.dubito new.csv --by sex")
    page = Path("m.html").read_text("utf-8")
    assert f"<td>all</td><td>drug</td><td>{model.effect()['mean'].item():.2f}</td>" in page
    for text in ("cause and effect only if", "<td>f</td><td>drug</td>", "Overlap:", "Balance:"):
        assert text in page
