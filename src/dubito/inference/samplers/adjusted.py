"""Exact samplers, with a Metropolis step: NUTS and adjusted MCLMC. The kernels are BlackJAX's.

They share Stan's tuning scheme, written to run in chunks: dual averaging for the step size, and a
diagonal mass matrix from windows that grow.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_WINDOW_ENDS = (0.1, 0.2, 0.4, 0.8)  # shares of the tuning
_FIRST_STEP_SIZE = 0.01


class State(NamedTuple):
    point: Any  # BlackJAX's HMCState
    averaging: Any
    variance: Array  # of each coordinate, from the last window: the inverse mass
    welford: Any  # of the present window
    window: Array

    @property
    def position(self) -> Array:
        return self.point.position


class Adjusted(Sampler):
    counts_divergences = True
    moves = True

    target_acceptance: float

    @abstractmethod
    def _move(self, target: Target, state: State, step_size: Array, key: Array) -> tuple[Any, Any]:
        """One transition of the kernel: the new point and BlackJAX's info."""

    def _adapters(self) -> tuple[Any, ...]:
        from blackjax.adaptation.mass_matrix import welford_algorithm
        from blackjax.adaptation.step_size import dual_averaging_adaptation

        return dual_averaging_adaptation(self.target_acceptance), welford_algorithm(True)

    def start(self, target: Target, position: Array, key: Array) -> State:
        from blackjax import hmc

        (begin_averaging, _, _), (begin_window, _, _) = self._adapters()
        state = State(
            hmc.init(position, target.log_density),
            begin_averaging(jnp.float32(_FIRST_STEP_SIZE)),
            jnp.ones_like(position),
            begin_window(position.size),
            jnp.int32(0),
        )
        return jax.tree.map(jnp.asarray, state)

    def moved_to(self, target: Target, state: State, position: Array) -> State:
        from blackjax import hmc

        return state._replace(point=hmc.init(position, target.log_density))

    def step(
        self, target: Target, state: State, key: Array, progress: Array
    ) -> tuple[State, Array]:
        (begin_averaging, average, _), (begin_window, observe, summarise) = self._adapters()
        tuning, averaging = progress < 1, state.averaging
        step_size = jnp.exp(jnp.where(tuning, averaging.log_step_size, averaging.log_step_size_avg))
        point, info = self._move(target, state, step_size, key)

        averaging = average(averaging, jnp.nan_to_num(info.acceptance_rate))
        window = jnp.sum(progress >= jnp.array(_WINDOW_ENDS))
        welford = observe(state.welford, point.position)
        within = State(point, averaging, state.variance, welford, window)
        variance, count, _ = summarise(within.welford)
        variance = jnp.nan_to_num(variance)
        # Shrunk towards a small multiple of the mean, which has the target's own scale.
        variance = (count * variance + 5e-3 * variance.mean()) / (count + 5)
        usable = (window > 1) & (count > 5) & (variance.min() > 0)
        variance = jnp.where(usable, variance, state.variance)
        shrunk = jnp.sqrt(jnp.median(state.variance / variance))
        restarted = begin_averaging(jnp.exp(averaging.log_step_size_avg) * shrunk)
        after = State(point, restarted, variance, begin_window(variance.size), window)
        tuned = choose(window > state.window, after, within)
        return choose(tuning, tuned, state._replace(point=point)), info.is_divergent


class NUTS(methods.NUTS, Adjusted):
    def thinning(self, steps: int) -> int:
        return max(1, steps // 40)

    def _move(self, target: Target, state: State, step_size: Array, key: Array) -> tuple[Any, Any]:
        from blackjax import nuts

        return nuts.build_kernel()(
            key, state.point, target.log_density, step_size, state.variance, self.max_depth
        )


class MAMS(methods.MAMS, Adjusted):
    def thinning(self, steps: int) -> int:
        return max(1, steps // 20)

    def _move(self, target: Target, state: State, step_size: Array, key: Array) -> tuple[Any, Any]:
        from blackjax.mcmc import adjusted_mclmc

        length_key, key = jax.random.split(key)
        radius = state.position.size**0.5
        step_size = jnp.minimum(step_size, radius)
        most = jnp.minimum(4 * radius / step_size, self.max_steps)
        steps = 1 + (jax.random.uniform(length_key) * most).astype(int)
        return adjusted_mclmc.build_kernel()(
            key, state.point, target.log_density, step_size, (steps,), state.variance
        )
