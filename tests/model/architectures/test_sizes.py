import math

import numpy as np
import pytest
from helpers import TINY_X, TINY_Y
from scipy import stats

from dubito import BNNRegressor, priors
from dubito.architectures import Adaptive, Besov, Compositional, Holder
from dubito.model.architectures.base import design
from dubito.model.registries import ARCHITECTURES
from dubito.model.terms.network import Network


def test_equations_3_and_6():
    size = Holder(1, depth_constant=1, width_constant=3).size(4096, 2)
    assert (size.depth, size.width) == (9, 24)  # ⌈8.32⌉, and 3 · 4096^(1/4)
    assert size.parameters == Network(2, (24,) * 9).size
    figure_one = Compositional([(4, 2), (4, 3), (5, 3)], depth_constant=1, width_constant=1)
    size = figure_one.size(2**22, 8)
    assert (size.depth, size.width) == (22, 8)  # the exponent is 3 / 22
    assert ARCHITECTURES.resolve("compositional:pairs=4/2+4/3+5/3").pairs == figure_one.pairs


def test_lemma_6_by_hand():
    size = Besov(1, literal=True).size(1000, 1)  # N = 10, m = 3, W₀ = 92
    tau, c = 1 / (10 * math.log(10)), 1 / (1 + 2 * math.e * (2 * math.e) ** 3 / 3**0.5)
    depth = 3 + 2 * math.ceil(math.log2(27 / (tau * c)) + 5) * 2
    assert (size.resolution, size.depth, size.width) == (10, depth - 1, 920)  # L counts the maps
    assert size.nonzero == (depth - 1) * 92**2 * 10 + 10
    assert size.bound == pytest.approx(10)
    assert f"{size.parameters:,}" in str(size)


def test_the_sparse_priors_follow_from_the_sizes():
    size = Besov(1).size(1000, 1)
    assert design(Besov(1), 1000, 1, None)[1] == priors.SpikeAndSlab(bound=4, nonzero=139)
    mixture = design(Besov(1, shrinkage="gaussian_mixture"), 1000, 1, None)[1]
    assert (mixture.slab_weight, mixture.spike_scale) == (139 / size.parameters, 0.001)
    assert Besov(1, sparsity_constant=99).size(1000, 1).nonzero == size.parameters


def test_the_prior_on_the_resolution_is_that_of_the_rounded_poisson():
    z = stats.poisson(9).rvs(400_000, random_state=0)
    resolution = np.maximum(2, np.ceil(z[z > 0] / math.log(50) ** 0.7)).astype(int)
    expected = np.bincount(resolution)[2:7]
    ladder = design(Besov(rate=9, log_power=0.7, max_resolution=6), 50, 1, None)[1]
    found = np.exp(ladder.log_prior)
    np.testing.assert_allclose(found / found.sum(), expected / expected.sum(), atol=0.003)


def test_a_size_too_large_is_refused_with_its_count():
    literal = Besov(1, literal=True)
    with pytest.raises(ValueError, match=f"{literal.size(6, 1).parameters:,} parameters"):
        BNNRegressor(literal).fit(TINY_X, TINY_Y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"hidden": "adaptiv"}, "Did you mean 'adaptive'"),
        ({"hidden": "adaptive", "method": "vi"}, "several widths"),
        ({"hidden": "adaptive", "method": "sghmc"}, "several widths"),
        ({"hidden": "adaptive", "prior": "radial"}, "one size of network"),
        ({"hidden": "adaptive", "prior": "spike_and_slab:nonzero=3"}, "one size of network"),
        ({"hidden": Besov(), "prior": "gaussian"}, "its own spike-and-slab"),
        ({"hidden": Besov(0.4, 1)}, "must exceed"),
        ({"hidden": "holder:smoothness=0"}, "positive"),
        ({"hidden": "compositional:pairs=4"}, "pairs of"),
        ({"hidden": "adaptive:max_width=1"}, "at least 2"),
        ({"hidden": "adaptive:start=65"}, "at most max_width"),
    ],
)
def test_mistakes_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        BNNRegressor(**arguments).fit(TINY_X, TINY_Y)


@pytest.mark.parametrize("hidden", [Adaptive(1, 5, 0.3), Besov(max_resolution=4), Holder(2)])
def test_prior_draws_work_before_a_fit(hidden):
    draws = BNNRegressor(hidden, random_state=0).prior_predictive(TINY_X).function_draws()
    assert np.isfinite(draws).all()
    assert draws.std(axis=0).min() > 0.1


def test_the_adaptive_theorems_own_sizes():
    assert [Adaptive(depth_constant=0.5).size(n, 1).depth for n in (50, 1000, 10**5)] == [2, 4, 6]
    assert design(Besov(max_resolution=4, bound_power=2), 50, 1, None)[1].bounds == (4, 9, 16)
    assert Besov(1, bound_power=2).size(1000, 1).bound == 4
