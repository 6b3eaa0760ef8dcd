"""The reference run: what a careful user writes in NumPyro.

Standardised data, a 2x16 ReLU network giving a mean and a log sd, N(0, 1) priors, and NUTS from a
uniform start of radius 0.2, with 2 chains of 250 warm-up steps and 250 draws.
"""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_uniform
from scipy.special import logsumexp
from scipy.stats import norm

from benchmarks.common import Split

_HIDDEN = (16, 16)


def _forward(weights: dict[str, jax.Array], x: jax.Array) -> jax.Array:
    for layer in range(len(_HIDDEN) + 1):
        x = x @ weights[f"w{layer}"] + weights[f"b{layer}"]
        x = jax.nn.relu(x) if layer < len(_HIDDEN) else x
    return x


def _model(x: jax.Array, y: jax.Array) -> None:
    weights = {}
    for layer, shape in enumerate(pairwise((x.shape[1], *_HIDDEN, 2))):
        weights[f"w{layer}"] = numpyro.sample(f"w{layer}", dist.Normal().expand(shape))
        weights[f"b{layer}"] = numpyro.sample(f"b{layer}", dist.Normal().expand(shape[1:]))
    out = _forward(weights, x)
    numpyro.sample("y", dist.Normal(out[:, 0], jnp.exp(out[:, 1])), obs=y)


class Reference:
    """Chains run side by side if there is a device for each, and are batched on a GPU."""

    def __init__(self, split: Split) -> None:
        self.split = split
        center, scale = split.x_train.mean(0), split.x_train.std(0)
        self.x_train, self.x_test = (
            (x - center) / np.where(scale > 0, scale, 1) for x in (split.x_train, split.x_test)
        )
        one_device = "sequential" if jax.default_backend() == "cpu" else "vectorized"
        self.mcmc = MCMC(
            NUTS(_model, init_strategy=init_to_uniform(radius=0.2)),
            num_warmup=250,
            num_samples=250,
            num_chains=2,
            chain_method="parallel" if jax.local_device_count() > 1 else one_device,
            progress_bar=False,
        )

    def fit(self, seed: int) -> None:
        y = self.split.y_train
        self.mcmc.run(jax.random.key(seed), self.x_train, (y - y.mean()) / y.std())
        jax.block_until_ready(self.mcmc.get_samples())

    def scores(self) -> dict[str, float]:
        out = np.asarray(jax.vmap(_forward, (0, None))(self.mcmc.get_samples(), self.x_test), float)
        y, truth = self.split.y_train, self.split.y_test
        mean, sd = y.mean() + y.std() * out[..., 0], y.std() * np.exp(out[..., 1])
        log_density = logsumexp(norm.logpdf(truth, mean, sd), axis=0) - np.log(len(out))
        rmse = np.sqrt(np.mean((mean.mean(axis=0) - truth) ** 2))
        return {"nll": float(-log_density.mean()), "rmse": float(rmse)}
