"""Lee and Lee's 5x200 network on the Cantor function, beside NumPyro's NUTS. Meant for a GPU.

Both use N(0, 2/fan-in) weights, N(0, 2) biases, constant noise and two chains. NUTS is cut to a few
transitions, so its time for the usual 500 is an extrapolation. Times leave compiling out.
"""

import argparse
import time
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.infer import MCMC, NUTS, init_to_uniform

from benchmarks.common import hardware, seconds_compiling
from dubito import BNNRegressor, priors
from dubito.research.studies.truths import cantor

HIDDEN = (200,) * 5


def peer_model(x: jax.Array, y: jax.Array) -> None:
    for layer, shape in enumerate(pairwise((1, *HIDDEN, 1))):
        weight = numpyro.sample(f"w{layer}", dist.Normal().expand(shape)) * (2 / shape[0]) ** 0.5
        x = x @ weight + numpyro.sample(f"b{layer}", dist.Normal().expand(shape[1:])) * 2**0.5
        x = jax.nn.relu(x) if layer < len(HIDDEN) else x
    numpyro.sample("y", dist.Normal(x[:, 0], numpyro.sample("sd", dist.LogNormal(-1, 2))), obs=y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--transitions", type=int, default=60)
    transitions = parser.parse_args().transitions
    rng = np.random.default_rng(0)
    x, x_test = rng.random((2, 1000, 1))
    y = cantor(x[:, 0]) + rng.normal(0, 0.01, 1000)
    print(hardware())

    prior = priors.Gaussian(2**0.5, fan_in=True)
    model = BNNRegressor(HIDDEN, activation="relu", prior=prior, likelihood="gaussian", chains=2)
    model.set_params(random_state=0).fit(x, y)
    began = time.perf_counter()
    model.fit(x, y)
    seconds = time.perf_counter() - began
    error = np.sqrt(np.mean((model.predict(x_test) - cantor(x_test[:, 0])) ** 2))
    print(f"dubito: a whole fit in {seconds:.1f} s, error {error:.4f}, ok: {model.diagnostics_.ok}")

    half = transitions // 2
    kernel = NUTS(peer_model, init_strategy=init_to_uniform(radius=0.2))
    mcmc = MCMC(
        kernel,
        num_warmup=half,
        num_samples=half,
        num_chains=2,
        chain_method="vectorized",
        progress_bar=False,
    )
    compiling, began = seconds_compiling(), time.perf_counter()
    mcmc.run(jax.random.key(0), *(jnp.asarray((v - v.mean()) / v.std()) for v in (x, y)))
    jax.block_until_ready(mcmc.get_samples())
    seconds = time.perf_counter() - began - sum(compiling)
    print(
        f"NumPyro: {transitions} transitions in {seconds:.1f} s; "
        f"500 in {500 * seconds / transitions:.0f} s"
    )


if __name__ == "__main__":
    main()
