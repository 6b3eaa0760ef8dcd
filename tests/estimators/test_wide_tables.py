"""Tables with about as many numbers as rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import log_loss
from test_exporting import assert_agrees

import dubito
from dubito import BNNClassifier
from dubito.model.terms.line import factors


def expression_table(rows, seed):
    """Three tissues, which differ along a few of the directions in which 200 genes move."""
    fixed, rng = np.random.default_rng(0), np.random.default_rng(seed)
    tissue = rng.integers(3, size=rows)
    latent = 3 * np.eye(3, 6)[tissue] + 0.6 * rng.normal(size=(rows, 6))
    x = latent @ fixed.normal(size=(6, 200)) + 2.5 * rng.normal(size=(rows, 200))
    return pd.DataFrame(x).add_prefix("gene"), tissue


def test_the_basis_is_the_leading_principal_components():
    x = expression_table(100, 1)[0].to_numpy() / 3
    (term,) = factors(x, np.arange(200))
    scores = PCA(term.lines, svd_solver="full").fit_transform(x)
    agreement = np.corrcoef(term.basis(x.T), scores.T).diagonal(term.lines)
    np.testing.assert_allclose(np.abs(agreement), 1, atol=1e-3)
    assert term.basis(x.T).var(axis=1).sum() == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize(("shape", "terms"), [((32, 32), 1), ((31, 40), 0), ((40, 31), 0)])
def test_few_rows_or_numbers_get_no_factors(shape, terms):
    x = np.random.default_rng(0).normal(size=shape)
    assert len(factors(x, np.arange(shape[1]))) == terms


def test_factors_sharpen_a_wide_classifier_and_are_saved_and_exported(monkeypatch, tmp_path):
    (X, y), (new, truth) = expression_table(90, 1), expression_table(300, 2)
    new = new.clip(X.min(), X.max(), axis=1)  # Any warning of extrapolation is now a false one.
    model = BNNClassifier(effort="quick", random_state=0).fit(X, y)
    monkeypatch.setattr("dubito.fitting.build.factors", lambda *_: [])
    plain = BNNClassifier(effort="quick", random_state=0).fit(X, y)
    probabilities = model.predict_proba(new)
    assert log_loss(truth, probabilities) < 0.8 * log_loss(truth, plain.predict_proba(new))
    model.save(tmp_path / "m.dubito")
    assert np.array_equal(dubito.load(tmp_path / "m.dubito").predict_proba(new), probabilities)
    assert_agrees(model, new[:20], tmp_path)
