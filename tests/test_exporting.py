"""ONNX Runtime against the model itself, for every likelihood and every kind of column."""

import copy
import io
import json
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from saved_models import FILES
from scipy import special
from typer.testing import CliRunner

import dubito
from dubito import BNNClassifier, BNNRegressor, likelihoods, priors
from dubito.cli.app import app
from dubito.estimators.base import fitted_of
from dubito.fitting.fit import draw_from_prior, encode
from dubito.model.likelihoods.automatic import AutoFamily
from dubito.model.likelihoods.classes import ForClasses
from dubito.model.registries import LIKELIHOODS
from dubito.terms import Basis, xp

pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note", "ignore::dubito.exceptions.Extrapolation"
)


def table(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.normal(size=rows), "skewed": rng.lognormal(0, 1.5, rows)})
    frame["twin"] = frame["a"] + rng.normal(0, 0.2, rows)
    frame["kind"] = rng.choice(["p", "Q", "r s"], rows)
    frame["sold"] = rng.random(rows) < 0.4
    frame["when"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.uniform(0, 900, rows), "D")
    frame.loc[::6, "skewed"] = np.nan
    return frame, rng


def awkward(frame):
    """With gaps, a new label, another spelling and a wild value. Their number fills no block."""
    rows = frame[:11].astype(dict.fromkeys(frame.select_dtypes(["bool", "str", "object"]), object))
    for k, name in enumerate(rows.columns.drop(["n", "years"], errors="ignore")):
        rows.loc[[k, 10][: 1 + (k < 3)], name] = None
    for name in rows.select_dtypes("object"):
        rows.loc[8, name], rows.loc[9, name] = "unheard of", str(rows.loc[9, name]).upper()
    rows.loc[7, rows.select_dtypes("float").columns[0]] *= 30
    return rows


def run(path, rows):
    onnx.checker.check_model(path)
    session, feed = onnxruntime.InferenceSession(path), {}
    for own in session.get_inputs():
        column = rows[own.name]
        if own.type == "tensor(string)":
            column = column.astype(object).map(str, na_action="ignore").fillna("")
        elif column.dtype.kind == "M":
            column = (column - pd.Timestamp(0, tz=column.dt.tz)).dt.total_seconds()
        kind = {"tensor(string)": object, "tensor(float)": np.float32}.get(own.type, float)
        feed[own.name] = column.to_numpy(kind)[:, None]
    return dict(
        zip([own.name for own in session.get_outputs()], session.run(None, feed), strict=True)
    )


def assert_agrees(model, rows, folder, level=0.9):
    model.export(folder / "m.onnx", level)
    found = run(folder / "m.onnx", rows)
    if isinstance(model, BNNClassifier):
        assert list(found) == ["label", "probabilities"]
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), atol=1e-6)
        assert found["label"].tolist() == model.predict(rows).tolist()
        return
    assert list(found) == ["mean", "sd", "lower", "upper"]
    (mean, sd), ends = model.predict(rows, return_std=True), model.predict_interval(rows, level)
    expected = np.reshape([mean, sd, ends[..., 0], ends[..., 1]], (4, len(rows), -1))
    np.testing.assert_array_less(np.abs(list(found.values()) - expected) / expected[1], 1e-4)


@pytest.fixture(scope="module")
def default():
    frame, rng = table()
    y = frame["a"] + (frame["kind"] == "p") + np.sin(frame["when"].dt.dayofyear / 58)
    return BNNRegressor(effort="quick", random_state=0).fit(frame, 5 + y + rng.normal(0, 0.3, 120))


def unfitted(default, likelihood, y, frame=None, **arguments):
    """A model of that likelihood with no sampling: a few small draws from its prior."""
    kind = (
        BNNClassifier if isinstance(LIKELIHOODS.resolve(likelihood), ForClasses) else BNNRegressor
    )
    model = kind(likelihood=likelihood, effort="quick", random_state=0, **arguments)
    config = model._config()
    rows = encode(config, model._targets, table()[0] if frame is None else frame, y, None)
    prior = draw_from_prior(config, rows, 30)
    members = tuple(own._replace(draws=np.float32(0.3 * own.draws)) for own in prior.members)
    parts = {"schema": rows.schema, "targets": rows.targets}
    return model._adopt(
        replace(fitted_of(default), posterior=replace(prior, members=members), **parts)
    )


RNG = np.random.default_rng(1)
AMOUNTS, COUNTS, SHARES = RNG.gamma(3, 2, 120), RNG.poisson(3, 120), RNG.beta(2, 3, 120)
CASES = [
    *((name, AMOUNTS) for name in ("gaussian", "student_t", "heteroscedastic", "normal_mixture")),
    *((name, AMOUNTS) for name in ("flexible", "flexible_gamma")),
    *((name, AMOUNTS) for name in ("log_normal", "gamma", "generalized_gamma", "clipped")),
    *((name, COUNTS) for name in ("poisson", "negative_binomial", "rounded", "ordinal")),
    ("poisson", 1000 * COUNTS),
    ("beta", SHARES),
    ("inflated", AMOUNTS * (COUNTS > 1)),
    ("inflated(family=negative_binomial)", COUNTS),
    ("inflated(family=beta,at=0/1)", np.clip(2 * SHARES - 0.3, 0, 1)),
    ("clipped(family=student_t,low=2,high=9)", np.clip(AMOUNTS, 2, 9)),
    ("clipped(family=generalized_gamma,low=None,high=9)", np.minimum(AMOUNTS, 9)),
    ("clipped(family=negative_binomial,low=None,high=4)", np.minimum(COUNTS, 4)),
    (AutoFamily(likelihoods.Heteroscedastic(), soft=(5.0, 7.0)), AMOUNTS),
    (AutoFamily(likelihoods.Rounded(), soft=(2.0, None)), COUNTS),
    ("binomial", COUNTS),
    ("beta_binomial", COUNTS),
    ("beta_binomial", 40 * COUNTS),
    ("bernoulli", COUNTS > 2),
    ("categorical", np.array(list("uvw"))[COUNTS % 3]),
]


def test_the_cases_leave_out_no_likelihood():
    assert {LIKELIHOODS.resolve(own).label() for own, _ in CASES} >= set(LIKELIHOODS.classes)


@pytest.mark.parametrize(
    ("likelihood", "y"), CASES, ids=lambda own: own if isinstance(own, str) else ""
)
def test_every_likelihood(default, likelihood, y, tmp_path):
    frame, roles = table()[0], None
    if LIKELIHOODS.resolve(likelihood).needs_trials:
        frame, roles = frame.assign(n=2 * y + 3), {"trials": "n"}
    assert_agrees(unfitted(default, likelihood, y, frame, roles=roles), awkward(frame), tmp_path)


def test_the_default_on_a_few_rows_on_many_and_once_calibrated(default, tmp_path):
    assert_agrees(default, awkward(table()[0]), tmp_path, 0.5)
    many = table(1500, 1)[0]
    assert fitted_of(default).posterior.for_rows(len(many)).fused
    assert_agrees(default, many, tmp_path)
    default.save(tmp_path / "model")
    calibrated = dubito.load(tmp_path / "model").calibrate(many[:50], 5 + many["a"][:50])
    assert_agrees(calibrated, many[:1], tmp_path)


def test_rows_with_gaps_keep_their_places_and_nothing_warns(default, tmp_path, capfd):
    rows = table(1100, 2)[0]
    rows.loc[::13, "a"] = np.nan
    assert_agrees(default, rows, tmp_path)
    assert run(tmp_path / "m.onnx", rows[:0])["mean"].shape == (0, 1)
    assert not capfd.readouterr().err


def test_far_tails_keep_their_precision(default, tmp_path):
    assert_agrees(default, table()[0][:5], tmp_path, 1 - 1e-6)


def test_a_graph_holds_only_what_its_outputs_need(default, tmp_path):
    rows, path = table()[0], tmp_path / "m.onnx"
    default.export(path)
    whole, loops = run(path, rows), path.read_bytes().count(b"Loop")
    default.save(tmp_path / "model")
    arguments = ["export", str(tmp_path / "model"), "-o", str(path), "--outputs", "sd,mean"]
    assert CliRunner().invoke(app, [*arguments, "--float32"]).exit_code == 0
    part = run(path, rows)
    assert list(part) == ["sd", "mean"]
    assert path.read_bytes().count(b"Loop") < loops
    for name, values in part.items():
        assert values.dtype == np.float32
        np.testing.assert_allclose(values, whole[name], rtol=1e-4)


def test_a_length_that_is_the_prime_for_the_rows(default, tmp_path, monkeypatch):
    frame = table(211)[0][["a"]].assign(kind=[f"k{k}" for k in range(211)])
    model = unfitted(default, "gaussian", frame["a"].to_numpy(), frame, roles={"group": "kind"})
    (size,) = (k.size for k in fitted_of(model).posterior.model.terms if k.label() == "group")
    monkeypatch.setattr("dubito.persistence.export._PRIMES", (size, 10_007))
    assert_agrees(model, frame[:9], tmp_path)


def test_a_text_column_enters_as_its_features(default, tmp_path):
    words = ["bright", "quiet", "garden", "roof", "damp", "small", "near", "the", "river", "park"]
    remarks = [" ".join(row) for row in np.random.default_rng(0).choice(words, (120, 9))]
    frame = table()[0][["a"]].assign(remarks=remarks)
    model = unfitted(default, "gaussian", AMOUNTS, frame)
    rows = frame[:4].assign(remarks=[remarks[0], "damp roof", None, "ЖЖЖ"])
    model.export(tmp_path / "m.onnx", outputs="mean")
    feed = {"a": rows[["a"]].to_numpy()} | model.text_features(rows)
    (mean,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    np.testing.assert_allclose(mean[:, 0], model.predict(rows), rtol=1e-5)


def test_later_rows_of_known_and_new_series(forecaster, shops, tmp_path):
    rows = pd.concat(shops, ignore_index=True).drop(columns="sales")[103:140:2]
    rows.loc[[105, 131], "shop"], rows.loc[133, "month"] = "new", pd.NaT
    assert_agrees(forecaster, rows, tmp_path)
    updated = copy.deepcopy(forecaster).update(shops[1].iloc[:9, :-1], shops[1]["sales"][:9])
    assert_agrees(updated, rows, tmp_path)


@pytest.mark.filterwarnings("ignore:Too few draws")
def test_days_with_holidays_and_classes(tmp_path):
    days = pd.DataFrame({"day": pd.date_range("2020-03-01", periods=760, tz="Europe/Berlin")})
    days["sent"] = days["day"] - pd.to_timedelta(RNG.integers(1, 9, 760), "D")
    y = np.sin(np.arange(760) / 30) + days["day"].dt.dayofweek / 3 + RNG.normal(size=760) > 1
    model = BNNClassifier(effort="quick", draws=10, random_state=0).fit(days[:730], y[:730])
    assert_agrees(model, days[720::3], tmp_path)


def test_a_code_for_a_gap_is_one_in_the_graph_too(default, tmp_path):
    frame = table()[0][["a", "kind"]]
    frame = dubito.read_table(io.StringIO(frame.to_csv(index=False)), missing="99")
    model = unfitted(default, "gaussian", AMOUNTS, frame)
    coded, blank = (
        pd.DataFrame({"a": [number, 0.5], "kind": ["p", label]})
        for number, label in ((99.0, "99"), (np.nan, None))
    )
    np.testing.assert_array_equal(model.predict(coded), model.predict(blank))
    assert_agrees(model, coded, tmp_path)


def test_new_groups_an_exposure_and_two_targets(default, tmp_path):
    frame = table()[0].assign(years=1.0 + COUNTS)
    y, roles = np.column_stack([AMOUNTS, SHARES]), {"group": "kind", "exposure": "years"}
    model = unfitted(default, "gamma", y, frame, roles=roles)
    assert_agrees(model, awkward(frame), tmp_path)
    with pytest.raises(Exception, match="'years' has an impossible exposure"):
        run(tmp_path / "m.onnx", frame.assign(years=-1.0))
    with pytest.raises(Exception, match="'a' holds infinity"):
        run(tmp_path / "m.onnx", frame.assign(a=np.inf))


@pytest.mark.parametrize("name", ["v1-offsets", "v1-three-classes", "v2-default", "v2-guessed"])
def test_older_files_by_the_command(name, tmp_path):
    path = FILES / f"{name}.dubito"
    rows = pd.DataFrame(json.loads(path.with_suffix(".answers").read_text())["X"])[:9]
    result = CliRunner().invoke(
        app, ["export", str(path), "-o", str(tmp_path / "c"), "--level", "0.8"]
    )
    assert result.exit_code == 0, result.output
    assert_agrees(dubito.load(path), rows, tmp_path, 0.8)
    assert (tmp_path / "c").read_bytes() == (tmp_path / "m.onnx").read_bytes()


def test_untidy_labels_are_read_as_in_training(default, tmp_path):
    frame = table()[0]
    frame["kind"] = frame["kind"].map({"p": " p", "Q": "Q  r", "r s": "r s\t"})
    frame["site"] = np.array([" 1", "2 ", "3"])[COUNTS % 3]
    model = unfitted(default, "gaussian", AMOUNTS, frame, roles={"group": "site"})
    assert_agrees(model, frame[:12], tmp_path)


def test_draws_so_many_that_any_rows_would_take_the_fused_code(default, tmp_path, monkeypatch):
    monkeypatch.setattr("dubito.prediction.posterior._LEAST_FUSED", 0)
    assert_agrees(unfitted(default, "gaussian", AMOUNTS), table()[0][:4], tmp_path)


@dataclass(frozen=True)
class Weekly(Basis):
    def functions(self, values):
        return [xp.round(xp.sin(2 * np.pi * values / 7), 3)]


def test_a_level_shift_and_growth_past_the_largest_value(tmp_path):
    days, steps = pd.DataFrame({"day": pd.date_range("2020", periods=120)}), np.arange(100)
    y = np.exp(0.03 * steps + (steps > 94) + np.random.default_rng(0).normal(0, 0.02, 100))
    model = BNNRegressor(effort="quick", random_state=0).fit(days[:100], y)
    assert "shifts" in [own.label() for own in fitted_of(model).posterior.model.terms]
    assert_agrees(model, days[85:], tmp_path)


def test_a_term_gets_the_true_dates_far_beyond_the_data(default, tmp_path):
    model = unfitted(default, "gaussian", AMOUNTS, terms=[Weekly("when")])
    days = np.arange(30_000.0, 30_006)
    rows, fitted = table()[0][:6].assign(when=pd.to_datetime(days, unit="D")), fitted_of(model)
    basis = fitted.posterior.model.others[-1].basis(fitted.schema.encode(rows).values.T)
    np.testing.assert_allclose(basis[0], np.sin(2 * np.pi * days / 7), atol=1e-3)
    assert_agrees(model, rows, tmp_path)


@dataclass(frozen=True)
class Miscounted(Weekly):
    lines = 2


@dataclass(frozen=True)
class Folded(Weekly):
    def scaling(self):
        return replace(super().scaling(), scales=[priors.HalfNormal(1.0)])


@pytest.mark.parametrize(("term", "cause"), [(Miscounted, "`lines` call"), (Folded, "LogNormal")])
def test_a_term_that_breaks_the_rules_is_refused(term, cause):
    with pytest.raises(ValueError, match=f"'{term.label()}'.*{cause}"):
        BNNRegressor(terms=[term("a")]).fit(table()[0], AMOUNTS)


@dataclass(frozen=True)
class Bessel(Basis):
    def functions(self, values):
        return [special.j0(values), xp.sin(values)]


def test_what_cannot_be_exported_is_refused_by_name(default, tmp_path):
    with pytest.raises(ValueError, match=r"term 'bessel' cannot be exported.*'j0'"):
        unfitted(default, "gaussian", AMOUNTS, terms=[Bessel("a")]).export(tmp_path / "m")
    frame = table()[0].rename(columns={"a": "mean"})
    with pytest.raises(ValueError, match="column 'mean' cannot be exported"):
        unfitted(default, "gaussian", AMOUNTS, frame).export(tmp_path / "m")
    with pytest.raises(ValueError, match="level must lie"):
        default.export(tmp_path / "m", 90)
    with pytest.raises(ValueError, match=r"outputs must be some of.*'mean'"):
        default.export(tmp_path / "m", outputs=["label"])
    with pytest.raises(ValueError, match="dtype must be"):
        default.export(tmp_path / "m", dtype="float16")
    assert not list(tmp_path.iterdir())
