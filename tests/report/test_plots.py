import io

import numpy as np
import pytest
from matplotlib.figure import Figure

from dubito import BNNRegressor, plots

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
