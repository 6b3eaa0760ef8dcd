"""The stopping rule, and what it does to a fit."""

from types import SimpleNamespace

import numpy as np
import pytest

from dubito import BNNClassifier, BNNRegressor, likelihoods, priors
from dubito.common.notes import Note
from dubito.fitting import monitoring, sampling
from dubito.fitting.monitoring import StoppingMonitor
from dubito.inference.effort import IN_ROUNDS
from dubito.inference.rows import pack
from dubito.inference.warm_start import handed_over
from dubito.model.model import Model
from dubito.model.terms.network import Network
from dubito.validation.out_of_fold import OutOfFold

# The chains here are cut short, so they need not converge.
pytestmark = pytest.mark.filterwarnings(
    "ignore::dubito.exceptions.Note",
    "ignore::dubito.exceptions.Extrapolation",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)
RNG = np.random.default_rng(0)
X, NOISE = RNG.uniform(-1, 1, (1000, 3)), RNG.normal(size=1000)
NOISY, EXACT = X[:, 0] + NOISE, np.sin(5 * X[:, 0] * X[:, 1]) * np.cos(4 * X[:, 2]) + 1e-3 * NOISE
TOLERANCE = IN_ROUNDS["standard"].tolerance


@pytest.fixture
def judged(monkeypatch):
    """The rule's figures at each round's end. Any that are `given` replace the true ones."""

    class Figures(list):
        given = ()

    seen, judge = Figures(), StoppingMonitor.__call__

    def watched(self, checks):
        seen.append(seen.given[len(seen)] if seen.given else judge(self, checks))
        return seen[-1]

    monkeypatch.setattr(StoppingMonitor, "__call__", watched)
    return seen


def model(**more):
    return BNNRegressor(likelihood="heteroscedastic", random_state=0, **more)


@pytest.mark.parametrize(("y", "judgements"), [(NOISY, 2), (EXACT, 3)], ids=["noisy", "exact"])
def test_the_rounds_follow_the_table_on_any_cores_and_after_a_resume(
    y, judgements, judged, tmp_path
):
    expected = model(n_jobs=1).fit(X, y).predict(X)
    assert len(judged) == judgements
    again = model(n_jobs=2, checkpoint=tmp_path / "run")
    np.testing.assert_array_equal(again.fit(X, y).predict(X), expected)
    with pytest.warns(Note, match="100% of the run"):
        np.testing.assert_array_equal(again.fit(X, y).predict(X), expected)


@pytest.mark.parametrize(
    ("gain", "error", "goes_on"),
    [(1.9, 0, False), (2.1, 0, True), (-2.1, 0, True), (0, 0.9, False), (0, 1.1, True)],
)
def test_a_change_or_a_disagreement_above_the_tolerance_earns_a_round(gain, error, goes_on, judged):
    judged.given = (1.0, 0.0), (1 - gain * TOLERANCE, error * TOLERANCE), (1.0, 0.0)
    model().fit(X, NOISY)
    assert len(judged) == 2 + goes_on


@pytest.mark.parametrize(("before", "goes_on"), [(0.1, True), (0.6, False)])
def test_for_classes_a_gain_counts_in_proportion_to_the_log_loss(
    before, goes_on, judged, monkeypatch
):
    losses = iter([before, before - 0.015, before - 0.015])
    monkeypatch.setattr(monitoring, "OutOfFold", scored_as(losses))
    BNNClassifier(random_state=0).fit(X, NOISY > 0)
    assert len(judged) == 2 + goes_on


def scored_as(losses):
    class Scored(OutOfFold):
        def log_loss(self):
            return np.full(self.weight.shape, next(losses))

        def map(self, *arguments):
            return 0 * super().map(*arguments)

    return Scored


@pytest.mark.parametrize(("rows", "ratio"), [(300, 1), (10**5, 5**-0.5)])
def test_thorough_effort_shortens_the_steps_of_minibatches_only(rows, ratio, regressor):
    sizes, models = [], [regressor._fitted.posterior.model]
    for effort in ("standard", "thorough"):
        plan = BNNRegressor(effort=effort)._config().plan(models, 4, rows)
        state = SimpleNamespace(squared_gradient=np.full(1, 1e6), log_step=0.0)
        target = SimpleNamespace(cycle=plan.batches)
        sizes.append(plan.sampler._step_sizes_and_frictions(target, state, False)[0].item())
    assert sizes[1] / sizes[0] == pytest.approx(ratio, rel=0.05)


def test_a_time_limit_ends_the_rounds_and_keeps_the_check(judged, clock):
    """Two rounds take 806 seconds, and three 1,046."""
    judged.given = [(0.0, 1.0)] * 3
    with pytest.warns(Note, match="cut to"):
        fitted = model(time_limit=1000, n_jobs=1).fit(X, NOISY)
    assert len(judged) == 2
    assert clock[0] < 1000
    assert fitted.diagnostics_.draws == IN_ROUNDS["standard"].draws
    assert fitted.diagnostics_.held_out.coverage == pytest.approx(0.9, abs=0.05)


def test_an_overfitted_run_is_tempered_under_a_time_limit_too(monkeypatch):
    check = sampling.check
    monkeypatch.setattr(sampling, "check", lambda *given: check(*given)._replace(overfitted=True))
    fitted = BNNRegressor(effort="quick", time_limit=1000, random_state=0).fit(X, NOISY)
    assert fitted.diagnostics_.held_out.power == 0.25**2


@pytest.mark.parametrize(("limit", "batches"), [(None, 62), (100, 62), (5, 222)])
def test_a_short_time_limit_gives_a_large_table_smaller_minibatches(limit, batches, regressor):
    config = BNNRegressor(time_limit=limit)._config()
    plan = config.plan([regressor._fitted.posterior.model], 4, 10**6)
    assert plan.batches == pytest.approx(batches, rel=0.05)


def test_each_row_is_in_one_minibatch_and_a_rare_class_is_shared_out():
    y = 1.0 * (np.arange(1000) % 50 == 0)
    rows = pack(np.arange(1000.0)[:, None], y[None], np.ones((1, 1000)), batches=5)
    assert sorted(rows.x[rows.weight > 0]) == list(range(1000))
    assert np.sum(rows.y * rows.weight, axis=(1, 2)).tolist() == [4] * 5


@pytest.mark.parametrize(("rows", "share"), [(100, 1), (40_000, 1), (10**6, 0.04)])
def test_the_second_component_starts_as_in_the_warm_start_unless_rows_abound(rows, share):
    network = Network(1, (), side_outputs=2, prior=priors.Gaussian())
    plain = Model((network,), family := likelihoods.Flexible())
    start = handed_over(plain, np.zeros((1, plain.draw_size)), False, rows)
    noise = plain.unpack(start).noise[0, 0]
    assert family.second_width.value(noise[-3] / share) == pytest.approx(6)
    assert family.second_odds.value(noise[-2] / share) == pytest.approx(0.02)
