import numpy as np
import pytest

from dubito.diagnostics.verdict import Traces, judge


@pytest.fixture
def traces():
    rng = np.random.default_rng(0)
    predictions, log_likelihood = rng.normal(0, 0.3, (4, 100, 20)), rng.normal(0, 0.05, (4, 100))
    return Traces(predictions, log_likelihood, ["a", "a", "b", "b"], np.zeros(4))


def test_rhat_compares_only_the_chains_of_one_model(traces):
    traces.predictions[2:] += 0.5
    traces.log_likelihood[2:] += 0.5
    verdict = judge(traces)
    assert verdict.ok
    assert max(verdict.rhat, verdict.log_likelihood_rhat) < 1.05
    assert "ensemble" in str(verdict)


def test_a_frozen_chain_is_named(traces):
    traces.predictions[1] = traces.predictions[1, 0]
    verdict = judge(traces)
    assert verdict.stuck_chains == [1]
    assert "Do not trust" in str(verdict)


def test_a_chain_that_rejects_or_fits_badly_is_stuck(traces):
    traces.rejected[0] = 0.6
    traces.log_likelihood[3] -= 3
    assert judge(traces).stuck_chains == [0, 3]


def test_disagreement_is_reported(traces):
    traces.predictions[::2] += 1.5
    assert "disagree" in judge(traces).warnings[0]


def test_drift_is_reported(traces):
    traces.predictions[:, 50:] += 0.8
    assert "not settled" in judge(traces).warnings[0]


@pytest.mark.parametrize("draws", [1, 3, 6])
def test_a_starved_run_is_reported_without_nan(traces, draws):
    verdict = judge(Traces(traces[0][:, :draws], traces[1][:, :draws], *traces[2:]))
    assert "Too few draws" in verdict.warnings[0]
    assert "nan" not in str(verdict)
