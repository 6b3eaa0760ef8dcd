import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from dubito.cli.app import app
from dubito.papers.studies import truths
from dubito.papers.studies.approximation import Approximation
from dubito.papers.studies.base import fitted_slope
from dubito.papers.studies.coverage import simultaneous_band


def study(name, folder, *more, code=0):
    result = CliRunner().invoke(app, ["study", name, "--out", str(folder), "--quick", *more])
    assert result.exit_code == code, result.output
    return result


def test_a_stopped_study_resumes_to_the_same_results(tmp_path, monkeypatch):
    only, measure, calls = ("--only", "smoothness=2.5"), Approximation.measure, []

    def failing_once(self, cell):
        calls.append(cell)
        if len(calls) == 3:
            raise OSError("No space left on device")
        return measure(self, cell)

    study("approximation", tmp_path / "whole", *only)
    monkeypatch.setattr(Approximation, "measure", failing_once)
    study("approximation", tmp_path / "cut", *only, code=2)
    assert "2 of 8 cells are already done" in study("approximation", tmp_path / "cut", *only).stderr
    assert len(calls) == 9
    for name in ("results.csv", "summary.csv", "approximation.png"):
        assert (tmp_path / "cut" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes()


def test_mistakes_lose_nothing(tmp_path):
    (tmp_path / "results.csv").write_text("mine\n1\n")
    assert "another --out" in study("coverage", tmp_path, code=2).stderr
    assert (tmp_path / "results.csv").read_text() == "mine\n1\n"
    assert "Did you mean 'besov'" in study("besof", tmp_path, code=2).stderr
    assert "Choose from" in study("besov", tmp_path, "--only", "n=7", code=2).stderr
    assert "belongs to" in study("coverage", tmp_path, "--paper-setting", code=2).stderr


@pytest.mark.parametrize(
    ("name", "only", "figure", "score", "between"),
    [
        ("besov", "function=f2 n=100 model=default", "besov-default", "test_error", (0.01, 0.02)),
        ("contraction", "case=logistic n=32", "contraction", "error", (0.05, 0.4)),
        ("coverage", "method=default n=100 smoothness=2.5", "coverage", "pointwise", (0.7, 1)),
    ],
)
def test_a_corner_of_each_study(tmp_path, name, only, figure, score, between):
    study(name, tmp_path, *(f"--only={item}" for item in only.split()))
    assert between[0] <= pd.read_csv(tmp_path / "results.csv")[score].mean() <= between[1]
    assert (tmp_path / f"{figure}.png").stat().st_size > 5000


def test_the_cantor_function_at_known_points():
    x = np.array([0, 0.25, 0.4, 0.75, 0.12, 0.85, 1])
    np.testing.assert_allclose(truths.cantor(x), [0, 1 / 3, 0.5, 2 / 3, 0.25, 0.75, 1], atol=1e-8)


@pytest.mark.parametrize("smoothness", [0.5, 1.5, 2.5])
def test_the_truths_have_the_stated_smoothness(smoothness):
    f, x = truths.weierstrass(smoothness), np.linspace(-1, 1, 2001)[:, None]
    steps = 2.0 ** -np.arange(6, 12)
    third = [np.std(f(x + 3 * h) - 3 * f(x + 2 * h) + 3 * f(x + h) - f(x)) for h in steps]
    slope, within = fitted_slope(pd.Series(steps), pd.Series(third))
    assert slope == pytest.approx(smoothness, abs=0.03)
    assert within < 0.03


def test_the_square_waves_are_smooth_on_average_but_jump():
    f, x = truths.square_waves(0.75), np.linspace(-1, 1, 2**16)[:, None]
    steps = 2.0 ** -np.arange(9, 15)
    changes = np.abs([f(x + step) - f(x) for step in steps])
    slope, _ = fitted_slope(pd.Series(steps), pd.Series(changes.mean(axis=1)))
    assert slope == pytest.approx(0.75, abs=0.05)
    assert changes.max(axis=1).min() > 1.5


def test_a_simultaneous_band_holds_its_level_of_new_curves():
    old, new = np.random.default_rng(0).normal(size=(2, 5000, 30)).cumsum(axis=-1)
    lower, upper = simultaneous_band(old, 0.9)
    assert np.all((lower < new) & (new < upper), axis=1).mean() == pytest.approx(0.9, abs=0.02)


@pytest.mark.slow
def test_a_fit_at_the_papers_setting_passes_its_verdict(tmp_path):
    only = (f"--only={item}" for item in ("function=f3", "n=100", "model=mixture"))
    command = ["study", "besov", "--paper-setting", "--out", str(tmp_path), *only]
    assert CliRunner().invoke(app, command).exit_code == 0
    (result,) = pd.read_csv(tmp_path / "results.csv").itertuples()
    assert result.ok
    assert result.test_error < 1.25  # The paper has 1.12.
