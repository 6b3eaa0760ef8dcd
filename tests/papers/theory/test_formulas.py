import json
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from dubito import priors, theory
from dubito.architectures import Besov
from dubito.cli.app import app
from dubito.model.priors.base import LogMarginal
from dubito.model.terms.network import Network


def test_rates():
    assert theory.rate(n=1000, dim=1, smoothness=1) == pytest.approx(0.1)
    assert theory.compositional_rate(2**11, [(4, 2), (4, 3), (5, 3)]) == pytest.approx(2**-4)
    assert theory.besov_rate(1000, 1, 1, p=1) == pytest.approx(0.1)
    with pytest.raises(ValueError, match="must exceed"):
        theory.besov_rate(1000, 4, 1, p=1)


@given(st.integers(1, 30), st.floats(0.2, 9))
def test_that_many_times_the_rows_halve_the_rate(dim, smoothness):
    more = 50 * theory.rows_to_halve(dim, smoothness)
    assert theory.rate(more, dim, smoothness) == pytest.approx(theory.rate(50, dim, smoothness) / 2)


def test_the_covering_bound_matches_exact_arithmetic_where_floats_overflow():
    inside = 2 * Fraction(1, 100) ** -1 * 200 * 3**200 * 1001**400
    expected = 51 * math.log(inside.numerator)
    assert theory.log_covering_number(0.01, 200, 1000, 50, 3) == pytest.approx(expected)
    radius = 0.1 / (2 * 3 * 2**2 * 4**3)
    plain = theory.log_covering_number(0.1, 3, 3, 5, 2)
    assert theory.log_covering_number(0.1, 3, 3, 5, 2, 0.99 * radius) == plain
    with pytest.raises(ValueError, match="Lemma 5"):
        theory.log_covering_number(0.1, 3, 3, 5, 2, 1.01 * radius)


@given(st.integers(1, 3), st.integers(1, 4), st.integers(1, 5), st.floats(0.5, 3))
def test_lemma_b1_holds_at_the_worst_network_and_is_not_loose(dim, depth, width, bound):
    network, corner = Network(dim, (width,) * depth), np.full((dim, 1), 1.5)
    assert theory.parameter_count(dim, depth, width) == network.size
    top, lower = (
        network(network.unflatten(np.full(network.size, b)), None, corner).item()
        for b in (bound, bound - 1e-6)
    )
    slack = theory.log_lipschitz(dim, depth, width, bound, 1.5) - math.log((top - lower) / 1e-6)
    assert 0 <= slack < 1 + depth * math.log(2 / min(bound, 1))


def test_theorem_3_tells_priors_apart():
    def met(prior):
        return {c.name for c in theory.check_shrinkage(prior, 1000, 1, Besov(1)) if c.holds}

    share = 139 / 481
    assert met(priors.GaussianMixture(share, 1e-15, 1)) == {"support"}
    assert met(priors.GaussianMixture(share, 1e-15, 0.01)) == {"tail"}
    assert met("cauchy") == {"support"}
    assert met("uniform:bound=4") == {"tail", "support"}
    assert priors.Laplace(0.001).log_marginal(4) == pytest.approx(LogMarginal(-3993.785, -4000))
    with pytest.raises(ValueError, match="independent"):
        met("horseshoe")


@pytest.mark.parametrize(
    ("factor", "holds"), [(0.5, False), (0.92, True), (0.985, True), (0.995, False), (1.05, False)]
)
def test_the_spike_must_leave_just_under_the_share_of_nonzero_weights(factor, holds):
    besov = Besov(1, width_constant=400, sparsity_constant=20_000)
    size = besov.size(1000, 1)  # exp(-4 n ε² / S) is 0.9905
    prior = priors.GaussianMixture(factor * size.nonzero / size.parameters, 1e-30, 1)
    assert theory.check_shrinkage(prior, 1000, 1, besov)[0].holds == holds


def test_rates_with_their_logarithms():
    n, plain = np.e**4, np.e ** (-4 / 3)
    assert theory.rate(n, 1, 1, logs=True) == pytest.approx(16 * plain)
    found = theory.compositional_rate(n, [(1, 1), (9, 1)], logs=True, adaptive=True)
    assert found == pytest.approx(32 * plain)
    assert theory.besov_rate(n, 1, 1, logs=True) == pytest.approx(8 * plain)


def test_plan():
    line = "plan --rows 1000 --features 3 --smoothness 2 --prior uniform --pairs 4/3+5/2"
    found = json.loads(CliRunner().invoke(app, line + " --json").stdout)
    assert found["rate"] == pytest.approx(1000 ** (-2 / 7))
    assert found["compositional"]["exponent"] == pytest.approx(4 / 11)
    assert not found["sizes"]["besov, literal"]["fits"]
    text = CliRunner().invoke(app, line).stdout
    assert all(words in text for words in ("asymptotic", "Assumption 1 is not met", "too large"))
    huge = "plan --rows 1000000000 --features 100000 --smoothness 0.01 --json"
    assert json.loads(CliRunner().invoke(app, huge).stdout)["rows_to_halve"] is None
    assert CliRunner().invoke(app, "plan --rows 9 --features 1 --smoothness nan").exit_code == 2
