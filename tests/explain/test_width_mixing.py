import numpy as np

from dubito.diagnostics.convergence import WidthMixing
from dubito.diagnostics.verdict import Traces, judge

FLAT = np.full(4, 0.25)


def mixing(rungs, prior=FLAT):
    trace = np.array(rungs)[..., None]
    shares = (trace[..., None] == np.arange(4)).mean(axis=1)
    return WidthMixing.of(trace + 1, shares, prior, np.arange(len(trace)), 0, 0)


def test_chains_that_share_their_widths_are_mixed():
    found = mixing(np.random.default_rng(0).integers(3, size=(4, 100)))
    assert (found.mixed, found.caveat(), found.problem()) == (True, None, None)


def test_chains_that_keep_apart_are_not_and_the_limit_is_noticed():
    found = mixing(np.random.default_rng(0).integers(2, size=(2, 100)) + np.array([[0], [2]]))
    assert "not mixed" in found.caveat()
    assert "max_width" in found.problem()


def test_chains_that_never_move_are_mixed_only_if_the_prior_holds_them():
    still = np.zeros((4, 100), int)
    assert not mixing(still).mixed
    assert mixing(still, np.array([0.99, 0.01, 0, 0])).mixed


def test_a_width_that_has_not_mixed_fails_the_verdict():
    rng = np.random.default_rng(0)
    traces = Traces(rng.normal(size=(2, 50, 5)), rng.normal(size=(2, 50)), ["a", "a"], np.zeros(2))
    verdicts = [
        judge(traces._replace(width=WidthMixing(r, 9, 0.1, 0.1, 0, 3, 5))) for r in (1.19, 1.21)
    ]
    assert [verdict.ok for verdict in verdicts] == [True, False]
