"""The posterior of a sampled width against the evidence from importance sampling."""

import json
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from typer.testing import CliRunner

import dubito
from dubito import BNNClassifier, BNNRegressor, likelihoods, plots, priors
from dubito.architectures import Adaptive, Besov
from dubito.cli.app import app
from dubito.diagnostics.convergence import standard_error
from dubito.fitting.fit import encode
from dubito.fitting.sampling import SamplingSetup
from dubito.inference.programs import _recent
from dubito.inference.samplers.adjusted import Adjusted
from dubito.papers.studies.truths import blocks

pytestmark = pytest.mark.filterwarnings("ignore:.*(piled|not mixed)")
X = np.linspace(-2, 2, 8)[:, None]
Y, NOISE = 1.6 * np.abs(X[:, 0]) - 1.5, 0.7
SETTINGS = {"standardize": False, "random_state": 0}
slow = pytest.mark.slow


def outputs(widths, draw, count=800_000):
    """(count, rows): networks of those widths on X, with parameters from draw(shape, fan-in)."""
    h = np.broadcast_to(X.T, (count, 1, len(X)))
    for layer, width in enumerate([*widths, 1]):
        h = draw((count, width, h.shape[1]), h.shape[1]) @ h + draw((count, width, 1), 1)
        h = np.maximum(h, 0.1 * h) if layer < len(widths) else h
    return h[:, 0]


def regression(values):
    return -0.5 * np.sum((Y - values) ** 2, axis=1) / NOISE**2


def width_prior(widths, penalty):
    return -((penalty * np.log(len(X))) ** 5) * np.square(widths)


def posterior_of(log_prior, log_likelihoods, moved=0.15):
    assert all(np.sum(special.softmax(each) ** 2) < 3e-3 for each in log_likelihoods)
    expected = special.softmax(log_prior + [special.logsumexp(each) for each in log_likelihoods])
    assert distance(expected, special.softmax(log_prior)) > moved, "the data must move it"
    return expected


def distance(a, b):
    return np.abs(np.asarray(a) - b).sum() / 2


def tiny(hidden, **arguments):
    arguments = {"prior": priors.Gaussian(), "likelihood": likelihoods.Gaussian(NOISE)} | arguments
    return BNNRegressor(hidden, **arguments, **SETTINGS)


@pytest.fixture(scope="module")
def fitted():
    with pytest.warns(ConvergenceWarning, match="piled at its limit"):
        return tiny(Adaptive(2, 4, 0.3)).fit(X, Y)


@pytest.fixture(scope="module")
def expected():
    rng, widths = np.random.default_rng(0), np.arange(1, 5)
    each = [outputs((r, r), lambda shape, _: rng.normal(size=shape)) for r in widths]
    return posterior_of(width_prior(widths, 0.3), list(map(regression, each)))


def test_it_matches_the_evidence(fitted, expected):
    assert list(fitted.width_posterior_.index) == [1, 2, 3, 4]
    assert distance(fitted.width_posterior_, expected) < 0.05
    mixing = fitted.diagnostics_.width
    assert mixing.mixed
    gap = np.abs(np.cumsum(fitted.width_posterior_ - expected)).max()
    assert gap < 4 * mixing.error < 0.2
    assert fitted.width_posterior_error_.between(1e-4, 0.05).all()
    assert min(mixing.acceptance, mixing.passages) > 0.01


@slow
def test_tempering_finds_the_same_widths(expected):
    model = tiny(Adaptive(2, 4, 0.3)).set_params(method="tempering:temperatures=8", effort="quick")
    model.set_params(chains=2, draws=400).fit(X, Y)
    assert distance(model.width_posterior_, expected) < 0.05
    assert model.diagnostics_.evidence.round_trips > 20


def test_without_the_likelihood_it_is_the_prior_and_nothing_compiles(fitted):
    events = []

    def listen(event, seconds, **_):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        with pytest.warns(UserWarning, match="weights sum to"):
            model = clone(fitted).fit(X, Y, sample_weight=np.full(8, 1e-30))
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    assert not [event for event in events if "compile" in event]
    prior = special.softmax(width_prior(np.arange(1, 5), 0.3))
    assert distance(model.width_posterior_, prior) < 0.03


def test_it_is_saved_shown_and_drawn(fitted, tmp_path):
    fitted.save(tmp_path / "m")
    loaded = dubito.load(tmp_path / "m")
    assert (loaded.hidden, loaded.diagnostics_) == (fitted.hidden, fitted.diagnostics_)
    pd.testing.assert_series_equal(loaded.width_posterior_, fitted.width_posterior_)
    pd.testing.assert_series_equal(loaded.width_posterior_error_, fitted.width_posterior_error_)
    np.testing.assert_array_equal(loaded.predict(X), fitted.predict(X))
    shown = json.loads(CliRunner().invoke(app, ["inspect", str(tmp_path / "m"), "--json"]).stdout)
    assert shown["theorems"]["nearest"] == "Kong and Kim, Theorem 5"
    found = shown["theorems"]["assumptions"]
    assert {name for name, text in found.items() if text.startswith("met")} == {
        "network",
        "prior",
        "likelihood",
        "posterior",
    }
    assert list(shown["width_posterior"].values()) == list(fitted.width_posterior_)
    pd.DataFrame({"x0": X[:, 0], "y": Y}).to_csv(tmp_path / "rows.csv", index=False)
    files = [str(tmp_path / name) for name in ("m", "rows.csv", "page.html")]
    assert CliRunner().invoke(app, ["report", *files[:2], "-o", files[2]]).exit_code == 0
    assert "The posterior of the width" in (tmp_path / "page.html").read_text()
    heights = [bar.get_height() for bar in plots.width_posterior(loaded).patches]
    np.testing.assert_allclose(heights, fitted.width_posterior_)


def test_each_draw_uses_just_its_own_width(fitted):
    model, draws = fitted._fitted.posterior.members[0]
    weights = model.unpack(draws).weights
    for layer in (0, 1):
        for part in (weights.biases[layer], np.abs(weights.matrices[layer + 1]).sum(axis=-2)):
            found = np.count_nonzero(part, axis=-1)
            np.testing.assert_array_equal(found, fitted._fitted.widths.trace[..., 0])


@pytest.mark.filterwarnings("ignore:Resumed from")
def test_a_checkpoint_extends_it(fitted, tmp_path):
    model = clone(fitted).set_params(checkpoint=tmp_path / "run")
    model.set_params(draws=50).fit(X, Y).set_params(draws=100).fit(X, Y)
    pd.testing.assert_series_equal(model.width_posterior_, fitted.width_posterior_)
    with pytest.raises(ValueError, match="other settings"):
        model.set_params(hidden=Adaptive(2, 4, 0.2)).fit(X, Y)


def test_chains_that_share_a_start_share_its_error():
    values = np.random.default_rng(0).normal(size=(40, 3))
    np.testing.assert_allclose(standard_error(values, None), stats.sem(values))
    starts = np.arange(40) % 4
    values += 10 * starts[:, None]
    by_start = values.reshape(10, 4, 3).mean(axis=0)
    np.testing.assert_allclose(standard_error(values, starts), stats.sem(by_start))


@pytest.mark.parametrize(
    ("power", "bound", "moved"),
    [(0, 2, 0.15), pytest.param(1, 1.2, 0.15, marks=slow), pytest.param(1, 2, 0.02, marks=slow)],
)
def test_the_resolution_matches_its_evidence(power, bound, moved):
    """In the last case the data hardly move the prior. It checks the moves under a wide slab."""
    rng, count = np.random.default_rng(0), 800_000

    def batch(resolution):  # one layer of N units, with ⌈N log 8⌉ parameters on
        size, on = 3 * resolution + 1, int(np.ceil(resolution * np.log(8)))
        flat = rng.uniform(-bound, bound, (count, size)) * (resolution / 2) ** power
        flat *= rng.random((count, size)).argsort() < on
        parts = iter(np.split(flat, np.arange(1, 4) * resolution, axis=1))
        return regression(outputs([resolution], lambda shape, _: next(parts).reshape(shape)))

    # Few of a wider prior's draws fit, so the oracle takes more.
    log_likelihoods = [np.hstack([batch(n) for _ in range(8**power)]) for n in (2, 3, 4)]
    z = stats.poisson(2).pmf([1, 2, 3, 4])
    expected = posterior_of(np.log([z[0] + z[1], z[2], z[3]]), log_likelihoods, moved)
    besov = Besov(width_constant=1, sparsity_constant=1, bound=bound, rate=2, max_resolution=4)
    besov = replace(besov, bound_power=power)
    model = tiny(besov, prior="auto", draws=200).fit(X, Y)
    assert list(model.resolution_posterior_.index) == [2, 3, 4]
    assert distance(model.resolution_posterior_, expected) < 0.05


@slow
@pytest.mark.parametrize("method", ["nuts", "mams"])
def test_other_methods(method, expected):
    model = tiny(Adaptive(2, 4, 0.3), method=method).fit(X, Y)
    assert distance(model.width_posterior_, expected) < 0.05


@slow
def test_a_jump_without_its_hastings_factor_fails(expected, monkeypatch):
    monkeypatch.setattr("dubito.inference.widths._log_subsets", lambda narrow, width: 0.0)
    _recent.cache_clear()
    model = tiny(Adaptive(2, 4, 0.3, start=2)).fit(X, Y)
    assert distance(model.width_posterior_, expected) > 0.1


@slow
@pytest.mark.parametrize(
    ("prior", "draw"),
    [
        (priors.Laplace(), lambda rng, shape, _: rng.laplace(0, 1, shape)),
        (priors.Gaussian(fan_in=True), lambda rng, shape, k: rng.normal(0, k**-0.5, shape)),
    ],
)
def test_a_width_for_each_layer(prior, draw):
    rng, pairs = np.random.default_rng(0), np.array(list(np.ndindex(3, 3))) + 1
    each = [1.2 * regression(outputs(pair, lambda *a: draw(rng, *a), 3 * 10**6)) for pair in pairs]
    joint = posterior_of(width_prior(pairs, 0.35).sum(axis=1), each).reshape(3, 3)
    model = tiny(Adaptive(2, 3, 0.35, per_layer=True), prior=prior)
    model.fit(X, Y, sample_weight=np.full(8, 1.2))
    assert distance(model.layer_width_posterior_[1], joint.sum(axis=1)) < 0.05
    assert distance(model.layer_width_posterior_[2], joint.sum(axis=0)) < 0.05


@slow
@pytest.mark.parametrize("prior", ["auto", "horseshoe"])
def test_priors_with_a_scale_for_each_unit(prior):
    """The evidence comes from prior draws, which involve none of the moves."""
    model, widths = tiny(Adaptive(2, 4, 0.3), prior=prior, draws=300), np.arange(1, 5)
    expected = np.zeros(len(widths))
    for seed in range(10):  # one batch is worth only some 150 independent draws
        draws = (
            clone(model).set_params(random_state=seed).prior_predictive(X, Y, 1_500_000)._posterior
        )
        member, flat = draws.members[0]
        values = member.network(member.unpack(flat[0]).weights, None, X.T)[:, 0]
        expected += np.bincount(flat[0, :, -1].astype(int), np.exp(1.3 * regression(values)))
    expected /= expected.sum()
    assert distance(expected, special.softmax(width_prior(widths, 0.3))) > 0.1
    model.fit(X, Y, sample_weight=np.full(8, 1.3))
    assert distance(model.width_posterior_, expected) < 0.05


@slow
def test_classification():
    rng, widths, labels = np.random.default_rng(0), np.arange(1, 6), Y > 0
    logits = [outputs([r], lambda shape, _: rng.normal(0, 2, shape)) for r in widths]
    each = [1.5 * special.log_expit(np.where(labels, z, -z)).sum(axis=1) for z in logits]
    model = BNNClassifier(Adaptive(1, 5, 0.3), prior=priors.Gaussian(2), **SETTINGS)
    model.set_params(likelihood="bernoulli").fit(X, labels, sample_weight=np.full(8, 1.5))
    assert distance(model.width_posterior_, posterior_of(width_prior(widths, 0.3), each)) < 0.05


def curve(f, noise, rows=1000):
    rng = np.random.default_rng(0)
    x = rng.random(rows)
    return x[:, None], f(x) + noise * rng.normal(size=rows)


def mean_of(shares):
    return shares @ shares.index


@slow
def test_a_rough_function_gets_over_twice_the_width_of_a_line():
    model = BNNRegressor("adaptive", random_state=0)
    line = mean_of(model.fit(*curve(lambda x: x, 0.1)).width_posterior_)
    with pytest.warns(ConvergenceWarning, match="not mixed"):
        rough = mean_of(model.fit(*curve(lambda x: np.sin(25 * x), 0.1)).width_posterior_)
    assert rough > 2 * line


@slow
def test_blocks_get_a_finer_resolution_than_a_line():
    model = BNNRegressor(Besov(), likelihood="gaussian", random_state=0)
    line, steps = (
        mean_of(model.fit(*curve(f, 0.3, 400)).resolution_posterior_)
        for f in (lambda x: 5 * x, blocks)
    )
    assert steps > 1.5 * line


@pytest.mark.slow
def test_chains_from_the_narrowest_and_the_widest_network_agree_on_200_rows():
    rng = np.random.default_rng(3)
    x = rng.uniform(-1, 1, (200, 1))
    y = np.sin(4 * x[:, 0]) + np.abs(x[:, 0]) + 0.2 * rng.normal(size=200)
    first, second = (
        BNNRegressor(Adaptive(start=start), likelihood="gaussian", random_state=start).fit(x, y)
        for start in (1, 64)
    )
    assert max(model.diagnostics_.width.rhat for model in (first, second)) < 1.2
    assert (first.width_posterior_ - second.width_posterior_).cumsum().abs().max() < 0.15


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_an_exact_sampler_starts_from_the_density_that_the_jumps_leave(monkeypatch):
    gaps, step = [], Adjusted.step

    def checked(self, target, state, *more):
        gap = state.point.logdensity - target.log_density(state.position)
        jax.debug.callback(lambda value: gaps.append(abs(value)), gap)
        return step(self, target, state, *more)

    monkeypatch.setattr(Adjusted, "step", checked)
    model = tiny(Adaptive(1, 5, 0.1), method="mams:max_steps=3", effort="quick", chains=1)
    assert model.fit(X, Y).diagnostics_.width.acceptance > 0.05
    assert len(gaps) > 100
    assert max(gaps) < 1e-3


@pytest.mark.parametrize(("rows", "factor"), [(500, 6), (1000, 6), (2000, 3), (6000, 1), (9000, 1)])
def test_chains_over_widths_are_longer_on_small_tables_at_a_bounded_cost(rows, factor):
    config = BNNRegressor(hidden=Adaptive(max_width=64))._config()
    x, y = np.split(np.random.default_rng(0).normal(size=(50, 3)), [2], axis=1)
    table = encode(config, BNNRegressor._targets, x, y.ravel(), None)
    models = SamplingSetup.of(config, table).plan.models
    thinning, least = (config.plan(models, 4, n).schedule.thinning for n in (rows, 10**6))
    assert thinning / least == pytest.approx(factor, rel=0.15)
