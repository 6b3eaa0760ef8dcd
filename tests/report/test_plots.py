import io

import numpy as np
import pandas as pd
import pytest
from helpers import make_houses
from matplotlib import font_manager
from matplotlib.figure import Figure

import dubito
from dubito import BNNRegressor, plots
from dubito.report.plots import style

pytestmark = pytest.mark.filterwarnings("ignore:Leave-one-out is unreliable")


def drawn(function, *arguments):
    ax = Figure().subplots()
    assert function(*arguments, ax=ax) is ax
    ax.figure.savefig(io.BytesIO())
    assert ax.has_data()
    return ax


def test_a_regressors_figures_use_the_column_names(regressor, houses):
    assert drawn(plots.predicted_vs_observed, regressor, *houses).get_xlabel() == "observed price"
    assert "price" in drawn(plots.calibration, regressor, *houses).get_ylabel()
    assert len(drawn(plots.surprises, regressor, *houses).get_yticks()) == 10
    assert drawn(plots.relevance, regressor).get_yticklabels()[-1].get_text() == "area"
    assert drawn(plots.partial_dependence, regressor, houses[0], "zone").get_xlabel() == "zone"
    assert len(drawn(plots.chains, regressor).lines) == 2


def test_the_lift_chart_has_the_means_of_each_tenth(regressor):
    inputs, price = make_houses(200, seed=1)
    table = pd.DataFrame({"expected": regressor.predict(inputs), "actual": price})
    tenths = table.groupby(pd.qcut(table["expected"], 10, labels=False)).mean()
    expected, actual = drawn(plots.lift, regressor, inputs, price).lines[:2]
    np.testing.assert_allclose(expected.get_ydata(), tenths["expected"], rtol=1e-5)
    np.testing.assert_allclose(np.float64(actual.get_ydata()), tenths["actual"], rtol=1e-5)


def test_a_classifiers_figures(classifier, houses):
    predicted = classifier.predict(houses[0])
    labels = np.where(np.arange(160) < 40, "fair", predicted)  # so the matrix is lopsided
    ax = drawn(plots.confusion, classifier, houses[0], labels)
    across, down = (
        [t.get_text() for t in own()] for own in (ax.get_xticklabels, ax.get_yticklabels)
    )
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("predicted band", "observed band")
    assert len(ax.texts) == 9
    for text in ax.texts:
        column, row = text.get_position()
        assert int(text.get_text()) == np.sum((predicted == across[column]) & (labels == down[row]))
    drawn(plots.calibration, classifier, houses[0], labels)
    drawn(plots.surprises, classifier, houses[0], labels)
    assert len(drawn(plots.partial_dependence, classifier, houses[0], "area").lines) == 3
    with pytest.raises(ValueError, match=r"plots\.confusion"):
        drawn(plots.predicted_vs_observed, classifier, houses[0], labels)


def test_one_input_figures_keep_dollars_as_text(houses):
    x, y = houses[0][["area"]].set_axis([r"$\oops$"], axis=1), houses[1].rename("$x^$")
    model = BNNRegressor((4,), effort="quick", random_state=0)
    assert len(drawn(plots.prior_draws, model, x).lines) == 12
    ax = drawn(plots.fit, model.fit(x, y), x, y)
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"$\oops$", "$x^$")


def test_many_levels_are_ordered_by_effect_and_the_rest_are_named_as_left_out():
    rng = np.random.default_rng(0)
    effects, codes = rng.permutation(28), np.arange(280) % 28
    x = pd.DataFrame({"shop": [f"s{code}" for code in codes]})
    model = dubito.BNNRegressor(effort="quick", random_state=0)
    ax = plots.partial_dependence(model.fit(x, rng.normal(effects[codes], 0.3)), x, "shop")
    expected = [f"s{code}" for code in np.argsort(effects)[np.r_[:6, 22:28]]]
    assert [tick.get_text() for tick in ax.get_xticklabels()] == expected
    assert "6 at each end of 28 levels" in ax.get_xlabel()


def test_letters_that_the_usual_font_lacks_get_another(monkeypatch):
    """Matplotlib's own STIX font has this sign, and DejaVu Sans does not."""
    monkeypatch.setattr(
        font_manager, "findSystemFonts", lambda: [font_manager.findfont("STIXGeneral")]
    )
    ax = style.axes(None, "a \u2980 b", "")
    ax.figure.savefig(io.BytesIO())  # a missing letter would warn
    assert "STIXGeneral" in ax.xaxis.label.get_fontfamily()
