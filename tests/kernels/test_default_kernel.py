"""Whatever the default chooses runs on the compiled kernel, under this release of JAX."""

import jax
import numpy as np
import pytest

from benchmarks.circumstances import samples
from benchmarks.simulated import SHAPES
from dubito import BNNClassifier, BNNRegressor
from dubito.fitting import fit as fitting
from dubito.fitting.sampling import SamplingSetup, sampling_data
from dubito.inference.density import Density, packed
from dubito.inference.warm_start import fit_of_rows

pytestmark = [
    pytest.mark.skipif(jax.default_backend() != "cpu", reason="it serves CPUs alone"),
    pytest.mark.filterwarnings("ignore::UserWarning"),
]
QUICK = [
    *((shape, "plain") for shape in ("normal", "amounts with zeros", "poisson", "shares")),
    ("normal", "censored"),
]
SLOW = [
    pytest.param(shape, role, marks=pytest.mark.slow)
    for shape in SHAPES
    for role in ("plain", "censored", "error")
    if (shape, role) not in QUICK
]


def is_served(model, x, y):
    config = model._config()
    table = fitting.encode(config, model._targets, x, y, None)
    plan, units = SamplingSetup.of(config, table)
    data = sampling_data(plan.models[0], units, table, True, plan.batches)
    data, own = jax.tree.map(np.float32, data), Density.fastest(plan.models[0])
    return own.fused and packed(own, data, fit_of_rows) is not None


@pytest.mark.parametrize(("shape", "role"), QUICK + SLOW)
def test_numbers(shape, role):
    rows = samples(shape, role, 200, 0)[0]
    assert is_served(BNNRegressor(roles=rows.roles), rows.x, rows.y)


@pytest.mark.parametrize(("count", "likelihood"), [(2, "auto"), (4, "auto"), (4, "ordinal")])
def test_classes(count, likelihood):
    x = np.random.default_rng(0).normal(size=(60, 2))
    assert is_served(BNNClassifier(likelihood=likelihood), x, np.arange(60) % count)


def test_successes():
    x = np.column_stack([np.random.default_rng(0).normal(size=60), np.full(60, 5)])
    assert is_served(BNNRegressor(roles={"trials": 1}), x, np.arange(60) % 6)
