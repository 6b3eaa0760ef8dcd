import io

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
    labels = classifier.predict(houses[0])
    counts = [
        int(text.get_text()) for text in drawn(plots.confusion, classifier, houses[0], labels).texts
    ]
    assert sum(counts[::4]) == sum(counts) == 160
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
