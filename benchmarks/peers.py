"""Other tools on one split. Each imports its own packages, so it can have its own environment."""

import time
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from benchmarks.common import Split, seconds_compiling

_PYRO_TRANSITIONS = 40  # of the reference run's 1,000


def _standardised(fit: Callable[..., Callable[..., Any]]) -> Callable[[Split, int], dict[str, Any]]:
    """`fit` returns a function that gives each draw's means and sds, (draws, rows)."""

    def measure(split: Split, seed: int) -> dict[str, Any]:
        x, y, x_test, truth = split
        center, scale = x.mean(0), np.where(x.std(0) > 0, x.std(0), 1)
        compiling = seconds_compiling() if fit is _bde else []
        began = time.perf_counter()
        predict = fit((x - center) / scale, (y - y.mean()) / y.std(), seed)
        seconds, compiled = time.perf_counter() - began, sum(compiling)
        mean, sd = np.atleast_2d(*predict((x_test - center) / scale))
        mean, sd = y.mean() + y.std() * mean, y.std() * sd
        log_density = logsumexp(norm.logpdf(truth, mean, sd), axis=0) - np.log(len(mean))
        rmse = float(np.sqrt(np.mean((mean.mean(axis=0) - truth) ** 2)))
        scores = {"nll": float(-log_density.mean()), "rmse": rmse}
        return scores | {"seconds": seconds - compiled, "first fit": seconds}

    return measure


def _bde(x: np.ndarray, y: np.ndarray, seed: int) -> Callable[..., Any]:
    from bde import BdeRegressor

    settings = {"epochs": 1000, "patience": 20, "warmup_steps": 25_000, "n_samples": 5000}
    model = BdeRegressor(4, [16, 16], seed, n_thinning=10, **settings).fit(x, y)
    model.predict(x[:1])  # JAX returns before it has finished

    def predict(x_new: np.ndarray) -> Any:
        raw = np.asarray(model.predict(x_new, raw=True), float).reshape(-1, len(x_new), 2)
        return raw[..., 0], np.logaddexp(0, raw[..., 1]) + 1e-6

    return predict


def _ngboost(x: np.ndarray, y: np.ndarray, seed: int) -> Callable[..., Any]:
    from ngboost import NGBRegressor

    model = NGBRegressor(n_estimators=2000, early_stopping_rounds=50, verbose=False)
    model.set_params(random_state=seed).fit(x, y)
    return lambda new: model.pred_dist(new, model.best_val_loss_itr).params.values()


def _gaussian_process(x: np.ndarray, y: np.ndarray, seed: int) -> Callable[..., Any]:
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    kernel = 1.0 * kernels.Matern(np.ones(x.shape[1]), nu=2.5) + kernels.WhiteKernel(0.1)
    model = GaussianProcessRegressor(kernel, random_state=seed).fit(x, y)
    return lambda new: model.predict(new, return_std=True)


def _pyro(split: Split, seed: int) -> dict[str, Any]:
    """The reference run's model. It is cut short and its time scaled up, so it has no scores."""
    import pyro
    import torch
    from pyro.distributions import Normal
    from pyro.infer import MCMC, NUTS
    from pyro.infer.autoguide import init_to_uniform

    x, y = (torch.tensor((v - v.mean(0)) / v.std(0)).float() for v in split[:2])

    def model() -> None:
        h = x
        for layer, shape in enumerate(pairwise((x.shape[1], 16, 16, 2))):
            weight = pyro.sample(f"w{layer}", Normal(0.0, 1.0).expand(shape).to_event())
            h = h @ weight + pyro.sample(f"b{layer}", Normal(0.0, 1.0).expand(shape[1:]).to_event())
            h = h.relu() if layer < 2 else h
        noise = Normal(h[:, 0], h[:, 1].exp(), validate_args=False)
        pyro.sample("y", noise.to_event(), obs=y)

    pyro.set_rng_seed(seed)
    half, began = _PYRO_TRANSITIONS // 2, time.perf_counter()
    kernel = NUTS(model, init_strategy=init_to_uniform(radius=0.2))
    MCMC(kernel, half, half, disable_progbar=True).run()
    seconds = (time.perf_counter() - began) * 1000 / _PYRO_TRANSITIONS
    return {"seconds": seconds, "first fit": seconds}


PEERS = {
    "bde": _standardised(_bde),
    "ngboost": _standardised(_ngboost),
    "gp": _standardised(_gaussian_process),
    "pyro": _pyro,
}
