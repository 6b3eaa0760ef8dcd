"""Inputs that would give a wrong answer in silence."""

import numpy as np
import pandas as pd
import pytest

from dubito.common.notes import Extrapolation
from dubito.data.targets import ClassTarget, Targets
from dubito.preprocessing.table import Encoding, TrainingTable


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def encoded(x, y, weight=None):
    return TrainingTable.of(x, *Targets.of(y), weight, Encoding(enrich=True, literal=True))


@pytest.mark.parametrize(("total", "word"), [(1, "too unsure"), (3e8, "too sure")])
def test_literal_weights_on_another_scale_get_the_remedy(rng, total, word):
    x, y, weight = rng.normal(size=(100, 2)), rng.normal(size=100), rng.uniform(1, 3, 100)
    with pytest.warns(UserWarning, match=f"{word}.*divide them by their mean"):
        encoded(x, y, weight * total / weight.sum())


@pytest.mark.filterwarnings("ignore:The weights sum")
def test_weights_standardise_as_repeated_rows_do(rng):
    x, y, times = rng.normal(size=(100, 2)), rng.normal(size=100), rng.integers(1, 6, 100)
    weighted, repeated = encoded(x, y, times), encoded(x.repeat(times, 0), y.repeat(times))
    np.testing.assert_allclose(weighted.x.repeat(times, 0), repeated.x)


@pytest.mark.parametrize("draw", ["normal", "uniform", "lognormal"])
def test_a_row_four_sd_outside_warns_by_column_and_new_rows_seldom_do(rng, draw):
    x = pd.DataFrame(getattr(rng, draw)(size=(600, 2)), columns=["a", "b"])
    schema = encoded(x[:500], rng.normal(size=500)).schema
    schema.encode(x[500:])
    with pytest.warns(Extrapolation, match="'b' lies far outside.*row 2"):
        schema.encode(x[:2].assign(b=[x["b"][0], x["b"].max() + 4 * x["b"].std()]))


def test_a_row_off_a_relation_warns_though_each_number_is_in_range(rng):
    x = pd.DataFrame(rng.dirichlet([2, 2, 2], 200).round(2), columns=list("abc"))
    x["other"] = rng.normal(size=200)
    schema = encoded(x[:150], rng.normal(size=150)).schema
    schema.encode(x[150:].assign(a=x["a"].where(x.index % 2 == 0)))
    with pytest.warns(Extrapolation, match="'a', 'b', 'c' keep to one relation.*row 1"):
        schema.encode(x[:1].assign(a=0.5, b=0.5, c=0.5))


@pytest.mark.parametrize("both", [False, True])
def test_a_leak_with_gaps_is_found(rng, both):
    x = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    y = 3 * x["a"] + both * x["b"]
    with pytest.warns(UserWarning, match="give the target away.*'a'"):
        encoded(x.assign(a=x["a"].where(rng.random(200) < 0.6)), y)


def test_a_product_and_a_telling_gap_are_leaks(rng):
    x = pd.DataFrame(rng.uniform(1, 9, size=(100, 3)), columns=list("abc"))
    with pytest.warns(UserWarning, match="give the target away.*from '[ab]', '[ab]'"):
        encoded(x, (x["a"] / x["b"]).round(3))
    left = rng.random(100) < 0.3
    with pytest.warns(UserWarning, match="give the target away.*from 'c'"):
        TrainingTable.of(x.assign(c=x["c"].where(left)), *ClassTarget.of(left), None, Encoding())
