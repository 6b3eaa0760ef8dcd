"""Default fits on rows that are weighted, repeated or dirty, against the truth on new rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import dubito
from benchmarks.circumstances import CIRCUMSTANCES, measure
from dubito import BNNClassifier, BNNRegressor
from dubito.exceptions import ConvergenceWarning
from dubito.papers.studies import truths
from dubito.papers.studies.base import generator
from dubito.preprocessing.duplicates import Cells
from dubito.validation.out_of_fold import with_wider_noise
from dubito.validation.recalibration import check

pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note", "ignore::dubito.exceptions.Extrapolation"
)
QUICK_CELLS = [
    *(("normal", own) for own in ("weights 1 to 3", "survey weights", "joined", "near copies")),
    ("log-normal", "error"),
]
SLOW_CELLS = [
    pytest.param(shape, own, marks=pytest.mark.slow)
    for shape in ("normal", "log-normal", "skewed", "poisson", "shares", "three modes")
    for own in CIRCUMSTANCES
    if (shape, own) not in QUICK_CELLS
]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def fit(x, y, weight=None, **arguments):
    return BNNRegressor(random_state=0, **arguments).fit(x, y, weight)


def rmse(found, truth):
    return np.sqrt(np.mean((found - truth) ** 2))


def coverage(model, x, y):
    lower, upper = model.predict_interval(x).T
    return np.mean((lower <= y) & (y <= upper))


def wavy(rng, rows, noise=0.3):
    x = rng.normal(size=(rows, 3))
    f = np.sin(x[:, 0]) + 0.5 * x[:, 1]
    return x, f + noise * rng.normal(size=rows), f


@pytest.mark.parametrize(("shape", "circumstance"), QUICK_CELLS + SLOW_CELLS)
def test_intervals_hold_on_new_rows(shape, circumstance):
    assert 0.85 <= measure(shape, circumstance)["90%"] <= 0.95


def test_weights_still_say_which_rows_matter(rng):
    x, side = rng.normal(size=(400, 1)), np.tile([1.0, -1.0], 200)
    y = side * x[:, 0] + 0.3 * rng.normal(size=400)
    with pytest.warns(ConvergenceWarning, match="does not suit"):  # one normal for two lines
        model = fit(x, y, np.where(side > 0, 9e3, 1e3), likelihood="gaussian")
    np.testing.assert_allclose(model.predict([[-1.0], [1.0]]), [-0.8, 0.8], atol=0.15)


@pytest.mark.parametrize("how", ["weights", "copies"])
def test_a_rare_class_made_to_matter_more_is_not_memorised(rng, how):
    x = rng.normal(size=(11_000, 4))
    y = rng.random(len(x)) < 1 / (1 + np.exp(3.4 - x[:, 0] + 0.5 * x[:, 1]))
    balanced = np.where(y, 1 / y.mean(), 1 / (1 - y.mean()))
    rows = np.repeat(np.arange(1000), 1 + 9 * y[:1000] * (how == "copies"))
    given = x[rows], y[rows], balanced[rows] if how == "weights" else None
    found, plain = (
        log_loss(y[1000:], own.fit(*given).predict_proba(x[1000:]), sample_weight=balanced[1000:])
        for own in (BNNClassifier(random_state=0), LogisticRegression())
    )
    assert found < plain + 0.02


@pytest.mark.parametrize("as_rows", [False, True])
def test_a_table_of_frequencies_counts_in_full(as_rows):
    dose, dead = np.repeat([[1.0], [2], [4], [8]], 2, 0), np.tile([1, 0], 4)
    counts = np.array([50, 950, 200, 800, 600, 400, 950, 50])
    given = (dose.repeat(counts, 0), dead.repeat(counts)) if as_rows else (dose, dead, counts)
    draws = BNNClassifier(random_state=0).fit(*given).predict_distribution(dose[::2])
    shares, draws = counts[::2] / 1000, draws.probability_draws()[..., 1]
    np.testing.assert_allclose(draws.mean(axis=0), shares, atol=0.02)
    np.testing.assert_allclose(draws.std(axis=0), np.sqrt(shares * (1 - shares) / 1000), rtol=0.5)


def test_the_fit_knows_its_error_on_new_rows_and_leads_with_it(rng, tmp_path):
    x, y, _ = wavy(rng, 2400)
    model = fit(x[:400].repeat(2, 0), y[:400].repeat(2))
    unseen = model.diagnostics_.held_out
    line = np.linalg.lstsq(np.c_[x, np.ones(len(x))], y)[1][0] / len(y)
    assert unseen.rows == 160
    assert unseen.loss == pytest.approx(rmse(model.predict(x[400:]), y[400:]), rel=0.15)
    assert unseen.baseline == pytest.approx(line**0.5, rel=0.2)
    assert unseen.coverage == pytest.approx(coverage(model, x[400:], y[400:]), abs=0.06)
    assert str(model.diagnostics_).startswith(f"On 160 rows held out of the fit: {unseen.error}")
    model.save(tmp_path / "m")
    assert dubito.load(tmp_path / "m").diagnostics_.held_out == unseen


# So few groups are held out that their coverage may be far from the nominal one.
@pytest.mark.filterwarnings("ignore:The model does not suit")
def test_whole_groups_are_held_out(rng):
    site = np.arange(400) // 10
    x = pd.DataFrame({"a": rng.normal(size=400), "site": site})
    y = x["a"] + rng.normal(size=40)[site] + 0.2 * rng.normal(size=400)
    unseen = fit(x, y, roles={"group": "site"}).diagnostics_.held_out
    assert unseen.groups == "site"
    assert 0.6 < unseen.loss < 1.5  # and not 0.2, as within the known groups


@pytest.fixture
def memorising(monkeypatch):
    """Copies are held out together, but count in full, so that the network learns them by heart."""
    from dubito.preprocessing import duplicates

    def evidence(cells, weight, _):
        return duplicates.Evidence(weight, Cells.copies(cells))

    monkeypatch.setattr(duplicates, "evidence", evidence)
    monkeypatch.setattr("dubito.preprocessing.clusters.cluster_features", lambda *_: ())


@pytest.mark.usefixtures("memorising")
def test_a_shortfall_is_repaired_and_told(rng):
    x, y, _ = wavy(rng, 2400)
    with pytest.warns(UserWarning, match="too few, so the fit was made again"):
        model = fit(x[:400].repeat(3, 0), y[:400].repeat(3), effort="quick")
    assert model.diagnostics_.held_out.coverage < 0.8
    assert 0.85 < coverage(model, x[400:], y[400:]) < 0.95


def test_noise_that_is_too_narrow_is_widened(rng, monkeypatch):
    def narrowed(held, may_recalibrate):
        held.pools = [with_wider_noise(pool, 0.6) for pool in held.pools]
        held.posterior = with_wider_noise(held.posterior, 0.6)
        return check(held, may_recalibrate)._replace(overfitted=False)

    monkeypatch.setattr("dubito.fitting.sampling.check", narrowed)
    x, y, _ = wavy(rng, 6000)
    with pytest.warns(UserWarning, match="too few, so the noise was widened"):
        model = fit(x[:2000], y[:2000])
    assert model.diagnostics_.held_out.repair == pytest.approx(1 / 0.6, rel=0.15)
    assert 0.86 < coverage(model, x[2000:], y[2000:]) < 0.94


@pytest.mark.usefixtures("memorising")
def test_probabilities_that_are_too_sure_are_tempered(rng):
    x, y, _ = wavy(rng, 2300, noise=1)
    model = BNNClassifier(random_state=0)  # one fold of 60 rows, as at quick effort, can miss it
    with pytest.warns(UserWarning, match="overconfident"):
        model.fit(x[:300].repeat(4, 0), y[:300].repeat(4) > 0)
    found = log_loss(y[300:] > 0, model.predict_proba(x[300:]))
    assert found < min(0.7, 0.8 * model.diagnostics_.held_out.loss)


def test_a_named_model_is_not_repaired_but_is_not_ok(rng):
    x, y, _ = wavy(rng, 300)
    x, y = x.repeat(8, 0), y.repeat(8)
    with pytest.warns(ConvergenceWarning):
        model = fit(x, y, hidden=(32, 32), likelihood="gaussian", effort="quick")
    assert model.diagnostics_.held_out.coverage < 0.8
    assert model.diagnostics_.held_out.repair == 1
    assert not model.diagnostics_.ok


def test_large_values_that_a_flag_explains_are_learned(rng):
    x = pd.DataFrame(rng.normal(size=(1000, 3))).assign(fire=np.arange(1000) < 5)
    y = np.where(x["fire"], 1e5, 1e3) * np.exp(0.1 * x[0] + 0.2 * rng.normal(size=1000))
    model = fit(x, y)
    assert model.predict(x[:5]).mean() == pytest.approx(y[:5].mean(), rel=0.2)
    assert model.predict(x).sum() == pytest.approx(y.sum(), rel=0.06)
    assert model.diagnostics_.strays == []


@pytest.mark.parametrize(
    "typed", [[1e4, 9e3, 1.2e4], [60, 70, 80], [100] * 10, [1e4, "<5"]], ids=str
)
def test_typing_errors_are_discounted_and_named(rng, typed):
    x, y, f = wavy(rng, 1300)
    y = np.array([*typed, *y[len(typed) : 300]], object)
    with pytest.warns(UserWarning, match="in row 1, .*discounted"):
        model = fit(x[:300], y)
    assert rmse(model.predict(x[300:]), f[300:]) < 0.15
    assert model.diagnostics_.strays == [k for k, own in enumerate(typed) if own != "<5"]


def test_values_a_few_times_too_large_count_and_do_not_bend_the_fit(rng):
    x, y, f = wavy(rng, 1300)
    y[:3] = 8, 9, 10
    model = fit(x[:300], y[:300])
    assert not model.diagnostics_.strays
    assert rmse(model.predict(x[300:]), f[300:]) < 0.15


def test_a_line_passes_a_guessed_end(rng):
    x = rng.uniform(0, 1, (200, 1))
    model = fit(x, 0.2 + 0.7 * x[:, 0] + 0.02 * rng.normal(size=200))
    assert model.target_range_ == (0, 1)
    lower, upper = model.predict_interval([[1.4], [-0.6]]).T
    assert np.all((lower < [1.18, -0.22]) & (upper > [1.18, -0.22]))


def test_a_yield_in_per_cent_seldom_passes_100(rng):
    x = rng.uniform(0, 1, (1020, 3))
    y = 88 - 60 * np.sum((x[:20] - 0.7) ** 2, axis=1) + 3 * rng.normal(size=20)
    with pytest.warns(UserWarning, match="percentage.*--range"):
        found = fit(x[:20], y).predict_distribution(x[20:])
    assert found.quantile(0.95).max() <= 100
    assert 0 < np.max(1 - found.cdf(100.5)) < 0.02


@pytest.mark.parametrize(
    "level",
    [0, 3, pytest.param(None, marks=pytest.mark.slow)],
    ids=["signed", "normal", "log-normal"],
)
def test_most_targets_below_a_detection_limit(rng, level):
    x, y, _ = wavy(rng, 3800, noise=0.5)
    y = np.exp(y) if level is None else y + level
    limit = float(np.quantile(y[:800], 0.6))
    model = fit(x[:800], [f"<{limit}" if own < limit else str(own) for own in y[:800]])
    assert 0.85 <= coverage(model, x[800:], y[800:]) <= 0.95


def test_a_sum_that_is_one_but_for_rounding_tells_nothing(rng):
    shares = rng.dirichlet([2, 2, 2], 900)
    y = 5 * shares[:, 0] + 0.5 * rng.normal(size=900)
    old, new = (np.c_[own, own.sum(axis=1)] for own in (shares[:400], shares[400:].round(6)))
    assert rmse(fit(old, y[:400]).predict(new), y[400:]) < 0.55


def test_a_near_copy_of_a_column_fills_its_gaps(rng):
    a = rng.normal(size=900)
    x, y = (
        np.c_[a, a + 0.02 * rng.normal(size=900), rng.normal(size=900)],
        3 * a + rng.normal(size=900),
    )
    model = fit(x[:400], y[:400])
    x[:, 0] = np.nan
    assert rmse(model.predict(x[400:]), y[400:]) < 1.1


def test_levels_match_after_a_passage_through_float32(rng):
    x = pd.DataFrame({"dose": rng.choice([0.1, 0.3, 0.7], 300)})
    model = fit(x, 10 * x["dose"] + 0.3 * rng.normal(size=300), column_kinds={"dose": "category"})
    np.testing.assert_array_equal(model.predict(x.astype("float32")), model.predict(x))


@pytest.mark.parametrize("labels", [(" <=50K", " >50K"), (" z", "a  b")])
def test_labels_come_back_as_they_were_given(rng, labels, tmp_path):
    x, y, _ = wavy(rng, 300)
    y = np.array(labels)[1 * (y > 0.5)]
    BNNClassifier(effort="quick", random_state=0).fit(x, y).save(tmp_path / "m")
    model = dubito.load(tmp_path / "m")
    assert model.classes_.tolist() == np.unique(y).tolist()
    assert model.score(x, y) > 0.85


@pytest.mark.slow
def test_the_noise_does_not_run_away_between_the_rows_of_a_table_with_jumps():
    rng = generator("f3", 100, 2)
    x = rng.random(100)
    y = truths.blocks(x) + 0.1 * rng.normal(size=100)
    model = BNNRegressor(random_state=2).fit(x[:, None], y)
    assert model.predict_distribution(np.linspace(0, 1, 2000)[:, None]).std.max() < 3 * np.ptp(y)
