"""The settings of each way to sample. `inference/samplers` has the code, which needs JAX."""

from collections.abc import Callable
from dataclasses import dataclass

from dubito.common import checks
from dubito.common.specs import Spec


@dataclass(frozen=True)
class Method(Spec):
    def __post_init__(self) -> None:
        for name, value in self.arguments().items():
            if name == "rank":
                checks.whole(name, value, least=0)
            elif value is not None or getattr(type(self), name) is not None:
                _CHECKS.get(name, checks.whole)(name, value)


_CHECKS: dict[str, Callable[[str, object], None]] = {
    "energy_variance": checks.positive,
    "step_size": checks.positive,
    "target_acceptance": checks.fraction,
    "cyclical": checks.flag,
}


@dataclass(frozen=True)
class MCLMC(Method):
    """Unadjusted microcanonical Langevin Monte Carlo. Its small bias shrinks with the step size.

    `energy_variance` is the variance of the energy error, per step and dimension, that the step
    size is tuned to. By default it is 3e-6 times the smaller of the rows and the dimension, kept
    between 1e-4 and 7e-3. Only the directions that the data constrain carry energy error, and
    there are no more of those than rows. For that reason it also falls as 1 / dimension
    beyond 8,192.
    """

    energy_variance: float | None = None


@dataclass(frozen=True)
class NUTS(Method):
    """The No-U-Turn sampler, with at most 2^max_depth - 1 gradients a transition."""

    target_acceptance: float = 0.8
    max_depth: int = 10


@dataclass(frozen=True)
class MAMS(Method):
    """Metropolis-adjusted MCLMC (Robnik et al., 2025).

    A trajectory's length is random, around the radius of the typical set, and at most `max_steps`
    steps of two gradients each.
    """

    target_acceptance: float = 0.8
    max_steps: int = 128


@dataclass(frozen=True)
class Annealed(Method):
    """The default: Langevin dynamics in a Kronecker-factored metric, which cools before each draw.

    By default a minibatch grows with the table, and is all of a small one. `step_size` is the
    square of the longest step, 0.0049 by default. The sampler shortens steps that are too rough.
    """

    batch_size: int | None = None
    step_size: float | None = None


@dataclass(frozen=True)
class SGLD(Method):
    """Stochastic gradient Langevin dynamics (Welling and Teh, 2011).

    `step_size` fixes the step. With `cyclical`, it falls from twice that to zero between draws.
    """

    batch_size: int = 256
    step_size: float | None = None
    cyclical: bool = False


@dataclass(frozen=True)
class PSGLD(SGLD):
    """SGLD with an RMSProp preconditioner (Li et al., 2016), frozen before draws are kept."""


@dataclass(frozen=True)
class SGHMC(SGLD):
    """Stochastic gradient Hamiltonian Monte Carlo (Chen et al., 2014), with friction 0.1."""


@dataclass(frozen=True)
class VI(Method):
    """A Gaussian with a diagonal plus `rank` covariance; rank 0 is mean-field.

    `batch_size` estimates the likelihood from that many rows, scaled up to all of them, so it
    changes the cost and not the optimum. Each chain fits a Gaussian of its own.
    """

    rank: int = 8
    batch_size: int | None = None
