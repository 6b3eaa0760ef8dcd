import numpy as np
import pytest
from scipy.signal import lfilter

from dubito.diagnostics.convergence import ess, rhat


@pytest.mark.parametrize(("correlation", "offset"), [(0.0, 0.0), (0.9, 0.0), (0.5, 1.0)])
def test_they_match_arviz(correlation, offset):
    arviz = pytest.importorskip("arviz")
    noise = np.random.default_rng(0).standard_t(3, size=(4, 500))
    chains = lfilter([1], [1, -correlation], noise) + offset * np.arange(4)[:, None]
    assert rhat(chains[..., None]).item() == pytest.approx(float(arviz.rhat(chains)), rel=1e-6)
    assert ess(chains[..., None]).item() == pytest.approx(float(arviz.ess(chains)), rel=0.05)


def test_frozen_chains_have_infinite_rhat():
    assert rhat(np.arange(2.0)[:, None, None] * np.ones((2, 20, 1))).item() == np.inf
