import numpy as np
import pandas as pd
import pytest
from helpers import TINY_X, TINY_Y, tiny_network
from matplotlib import pyplot
from scipy import stats

from dubito import BNNRegressor
from dubito.architectures import Adaptive, Besov
from dubito.common import notes

arviz = pytest.importorskip("arviz")
SETTINGS = {"likelihood": "gaussian", "effort": "quick", "standardize": False, "random_state": 0}


def fitted(hidden, y=TINY_Y, **more):
    with notes.silenced():  # Six rows need not pass the verdict.
        return BNNRegressor(hidden, **SETTINGS | more).fit(TINY_X, y)


def test_the_weights_and_the_noise_of_each_draw_give_its_other_variables():
    data = fitted((2,), prior="gaussian").to_arviz(TINY_X, TINY_Y, weights=True)
    names = "weights_1", "biases_1", "weights_2", "biases_2", "noise_sd", "function"
    *layers, sd, function = (data.posterior[name].values.reshape(100, -1) for name in names)
    np.testing.assert_allclose(function, tiny_network(np.hstack(layers), TINY_X), atol=1e-4)
    energy = -stats.norm.logpdf(TINY_Y, function, sd).sum(axis=1)
    np.testing.assert_allclose(data.sample_stats["energy"].values.ravel(), energy, atol=1e-3)
    scores = (data.posterior_predictive["y"].values.reshape(100, -1) - function) / sd
    assert stats.kstest(scores.ravel(), "norm").pvalue > 0.01


def test_a_sampled_width_counts_the_units_of_its_draw():
    posterior = fitted(Adaptive(1, 5, 0.3)).to_arviz(TINY_X, TINY_Y, weights=True).posterior
    used = (posterior["weights_1"].values != 0).any(axis=-1).sum(axis=-1)
    assert used.std() > 0
    np.testing.assert_array_equal(posterior["width"], used)


@pytest.mark.slow
def test_a_sampled_resolution_is_half_of_the_width():
    posterior = fitted(Besov(max_resolution=4)).to_arviz(TINY_X, TINY_Y, weights=True).posterior
    assert posterior["resolution"].shape == (2, 50)
    assert 2 * posterior["resolution"].max() == posterior.sizes["unit_1"]


def test_several_targets_have_a_variable_each():
    y = pd.DataFrame({"a": TINY_Y, "b": 50 + TINY_Y[::-1]})
    data = fitted((), y, standardize=True).to_arviz(TINY_X, y)
    assert data.posterior["noise_sd"].dims == ("chain", "draw", "outcome")
    assert np.median(data.posterior_predictive["y_b"]) == pytest.approx(y["b"].mean(), abs=0.3)
    np.testing.assert_allclose(data.observed_data["y_a"], TINY_Y)


def test_classes_are_simulated_and_have_no_noise(classifier, houses):
    data = classifier.to_arviz(houses[0], classifier.predict(houses[0]))
    assert set(data.posterior.data_vars) == {"function"}
    simulated = data.posterior_predictive["y"].values[..., None] == np.arange(3)
    chances = data.posterior["function"].values
    np.testing.assert_allclose(simulated.mean(axis=(0, 1)), chances.mean(axis=(0, 1)), atol=0.2)


@pytest.mark.skipif(not arviz.__version__.startswith("0."), reason="ArviZ 1 has other plots.")
def test_the_usual_plots_work(regressor, houses):
    data = regressor.to_arviz(*houses, weights=True)
    assert data.posterior["noise_sd"].median() == pytest.approx(12, abs=4)
    scales = [name for name in data.posterior.data_vars if name.startswith("scales_")]
    assert scales
    assert all(data.posterior[name].min() > 0 for name in scales)
    arviz.plot_trace(data, var_names=["noise_sd", scales[0]])
    arviz.plot_ppc(data, num_pp_samples=5)
    arviz.plot_loo_pit(data, "y", n_unif=5)
    arviz.plot_energy(data)
    pyplot.close("all")
