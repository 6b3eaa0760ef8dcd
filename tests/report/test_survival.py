"""Scores of censored rows, against SciPy and against the same rows uncensored."""

import numpy as np
import pytest
from scipy import stats

from dubito.report import scores

RNG = np.random.default_rng(0)
SCALE = RNG.lognormal(0, 0.7, 4000)
TIMES, STOPS, ONES = RNG.exponential(SCALE), RNG.exponential(2, 4000), np.ones(4000)
LOW, HIGH = np.minimum(TIMES, STOPS), np.where(TIMES < STOPS, TIMES, np.inf)
AT = np.linspace(0.1, 2, 20)


def test_kaplan_meier_with_ties():
    times, happened = LOW.round(1), np.inf > HIGH
    oracle = stats.ecdf(stats.CensoredData.right_censored(times, ~happened)).sf.evaluate(AT)
    np.testing.assert_allclose(scores.kaplan_meier(times, happened, ONES, AT), oracle)


def test_the_curve_of_rows_that_were_each_looked_at_once():
    low, high = np.where(TIMES < STOPS, -np.inf, STOPS), np.where(TIMES < STOPS, STOPS, np.inf)
    found = scores.observed_survival(low, high, ONES, AT)
    assert np.abs(found - np.mean(AT[:, None] < TIMES, axis=1)).mean() < 0.04


def test_concordance():
    expected = (1 + stats.kendalltau(TIMES, SCALE).statistic) / 2
    assert scores.concordance(TIMES, TIMES, ONES, SCALE) == pytest.approx(expected)
    low, high = np.array([[1.0, 2, 3], [1, np.inf, 3]])
    assert scores.concordance(low, high, ONES[:3], np.array([2, 1, 3])) == 0.5


def test_the_brier_score_is_that_of_the_same_rows_uncensored():
    cdf = 1 - np.exp(-AT[:, None] / SCALE / 3)  # wrong, so that the weights matter
    expected = np.mean((cdf - (AT[:, None] >= TIMES)) ** 2)
    assert scores.integrated_brier(LOW, HIGH, ONES, AT, cdf) == pytest.approx(expected, abs=0.006)
