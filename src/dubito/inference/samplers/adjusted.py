"""NUTS and adjusted MCLMC are the asymptotically exact samplers. Their kernels are BlackJAX's.

They share Stan's warm-up, rewritten to run in chunks: dual averaging adapts the step size, and a
diagonal mass matrix is estimated in windows of growing length.
"""

from abc import abstractmethod
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from dubito.inference.samplers.base import Sampler, Target, choose
from dubito.model import methods

_WINDOW_ENDS = (0.1, 0.2, 0.4, 0.8)  # These are fractions of the warm-up.
_FIRST_STEP_SIZE = 0.01


class State(NamedTuple):
    """The state holds a chain's current point and the running statistics of its warm-up."""

    point: Any  # This is BlackJAX's HMCState.
    dual_averaging: Any
    variance: Array  # The last window's marginal variances are the inverse mass matrix.
    welford: Any  # This accumulates the variances in the current window.
    window: Array

    @property
    def position(self) -> Array:
        return self.point.position


class Adjusted(Sampler):
    """This base class adds the warm-up to a kernel with a Metropolis correction."""

    counts_divergences = True
    moves = True

    target_acceptance: float

    @abstractmethod
    def _transition(
        self, target: Target, state: State, step_size: Array, key: Array
    ) -> tuple[Any, Any]:
        """Make one transition of the kernel, and return the new point and BlackJAX's info."""

    def _adapters(self) -> tuple[Any, ...]:
        """Return BlackJAX's functions for dual averaging and for Welford's running variance."""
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
        tuning, dual_averaging = progress < 1, state.dual_averaging
        step_size = jnp.exp(
            jnp.where(tuning, dual_averaging.log_step_size, dual_averaging.log_step_size_avg)
        )
        point, info = self._transition(target, state, step_size, key)

        dual_averaging = average(dual_averaging, jnp.nan_to_num(info.acceptance_rate))
        window = jnp.sum(progress >= jnp.array(_WINDOW_ENDS))
        welford = observe(state.welford, point.position)
        same_window = State(point, dual_averaging, state.variance, welford, window)
        variance, count, _ = summarise(same_window.welford)
        variance = jnp.nan_to_num(variance)
        # The variances are shrunk towards a small multiple of their mean, to suit any scale.
        variance = (count * variance + 5e-3 * variance.mean()) / (count + 5)
        usable = (window > 1) & (count > 5) & (variance.min() > 0)
        variance = jnp.where(usable, variance, state.variance)
        step_factor = jnp.sqrt(jnp.median(state.variance / variance))
        restarted = begin_averaging(jnp.exp(dual_averaging.log_step_size_avg) * step_factor)
        next_window = State(point, restarted, variance, begin_window(variance.size), window)
        tuned = choose(window > state.window, next_window, same_window)
        return choose(tuning, tuned, state._replace(point=point)), info.is_divergent


class NUTS(methods.NUTS, Adjusted):
    """This is the No-U-Turn sampler (Hoffman and Gelman, 2014)."""

    def thinning(self, steps: int) -> int:
        return max(1, steps // 40)

    def _transition(
        self, target: Target, state: State, step_size: Array, key: Array
    ) -> tuple[Any, Any]:
        from blackjax import nuts

        return nuts.build_kernel()(
            key, state.point, target.log_density, step_size, state.variance, self.max_depth
        )


class MAMS(methods.MAMS, Adjusted):
    """This is the Metropolis-adjusted microcanonical sampler, with random trajectory lengths."""

    def thinning(self, steps: int) -> int:
        return max(1, steps // 20)

    def _transition(
        self, target: Target, state: State, step_size: Array, key: Array
    ) -> tuple[Any, Any]:
        from blackjax.mcmc import adjusted_mclmc

        length_key, key = jax.random.split(key)
        radius = state.position.size**0.5
        step_size = jnp.minimum(step_size, radius)
        max_steps = jnp.minimum(4 * radius / step_size, self.max_steps)
        steps = 1 + (jax.random.uniform(length_key) * max_steps).astype(int)
        return adjusted_mclmc.build_kernel()(
            key, state.point, target.log_density, step_size, (steps,), state.variance
        )
