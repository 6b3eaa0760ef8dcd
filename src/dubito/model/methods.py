"""The settings of each inference method. The samplers, which need JAX, are in `inference`."""

from collections.abc import Callable
from dataclasses import dataclass

from dubito.common import checks
from dubito.common.specs import Spec


@dataclass(frozen=True)
class Method(Spec):
    """A method holds the settings of a sampler, and checks them when it is created."""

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
    """Sample by unadjusted microcanonical Langevin Monte Carlo.

    There is no Metropolis step, so the draws have a small bias, which shrinks with the step size.

    Parameters
    ----------
    energy_variance : float, optional
        The variance of the energy error, per step and dimension, to which the step size is tuned.
        By default it is 3e-6 times the smaller of the number of rows and the dimension, kept
        between 1e-4 and 7e-3. Only the directions that the data constrain carry energy error, and
        there are no more of those than rows. For that reason the default also falls as 1 /
        dimension beyond 8,192 dimensions.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.MCLMC(energy_variance=1e-4))
    """

    energy_variance: float | None = None


@dataclass(frozen=True)
class NUTS(Method):
    """Sample with the No-U-Turn sampler (Hoffman and Gelman, 2014).

    Parameters
    ----------
    target_acceptance : float, default=0.8
        The mean acceptance probability to which the step size is tuned.
    max_depth : int, default=10
        The greatest tree depth. A transition takes at most 2^max_depth - 1 gradients.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.NUTS(target_acceptance=0.95))
    """

    target_acceptance: float = 0.8
    max_depth: int = 10


@dataclass(frozen=True)
class MAMS(Method):
    """Sample with Metropolis-adjusted MCLMC (Robnik et al., 2025).

    A trajectory has a random length, around the radius of the typical set.

    Parameters
    ----------
    target_acceptance : float, default=0.8
        The mean acceptance probability to which the step size is tuned.
    max_steps : int, default=128
        The greatest number of steps in a trajectory. Each step takes two gradients.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.MAMS(max_steps=256))
    """

    target_acceptance: float = 0.8
    max_steps: int = 128


@dataclass(frozen=True)
class Annealed(Method):
    """Sample by Langevin dynamics with a Kronecker-factored preconditioner. This is the default.

    The chain is cooled before each draw is kept.

    Parameters
    ----------
    batch_size : int, optional
        The number of rows in a minibatch. By default it grows with the table, and a small table is
        used whole.
    step_size : float, optional
        The square of the longest step, which is 0.0049 by default. The sampler shortens steps that
        are too inaccurate.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.Annealed(batch_size=512))
    """

    batch_size: int | None = None
    step_size: float | None = None


@dataclass(frozen=True)
class SGLD(Method):
    """Sample by stochastic gradient Langevin dynamics (Welling and Teh, 2011).

    Parameters
    ----------
    batch_size : int, default=256
        The number of rows in a minibatch.
    step_size : float, optional
        A fixed step size. By default it is set from the curvature and the gradient noise.
    cyclical : bool, default=False
        If true, the step size falls from twice its value to zero between draws.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.SGLD(cyclical=True))
    """

    batch_size: int = 256
    step_size: float | None = None
    cyclical: bool = False


@dataclass(frozen=True)
class PSGLD(SGLD):
    """Sample by SGLD with an RMSProp preconditioner (Li et al., 2016).

    The preconditioner is frozen before draws are kept.

    Parameters
    ----------
    batch_size : int, default=256
        The number of rows in a minibatch.
    step_size : float, optional
        A fixed step size. By default it is set from the curvature and the gradient noise.
    cyclical : bool, default=False
        If true, the step size falls from twice its value to zero between draws.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.PSGLD(batch_size=512))
    """


@dataclass(frozen=True)
class SGHMC(SGLD):
    """Sample by stochastic gradient Hamiltonian Monte Carlo (Chen et al., 2014).

    The friction is 0.1.

    Parameters
    ----------
    batch_size : int, default=256
        The number of rows in a minibatch.
    step_size : float, optional
        A fixed step size. By default it is set from the curvature and the gradient noise.
    cyclical : bool, default=False
        If true, the step size falls from twice its value to zero between draws.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.SGHMC(batch_size=512))
    """


@dataclass(frozen=True)
class VI(Method):
    """Approximate the posterior by variational inference, with one Gaussian for each chain.

    Parameters
    ----------
    rank : int, default=8
        The covariance is a diagonal matrix plus a matrix of this rank. Rank 0 is mean-field.
    batch_size : int, optional
        If given, the likelihood is estimated from this many rows and scaled up to all of them,
        which changes the cost but not the optimum.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor(method=methods.VI(rank=0))
    """

    rank: int = 8
    batch_size: int | None = None


@dataclass(frozen=True)
class Tempering(Method):
    """Sample by non-reversible parallel tempering, which also estimates the evidence.

    Each chain runs an exact sampler at a ladder of temperatures, from the prior to the posterior,
    and swaps their states. The ladder tunes itself. The fit gets `log_evidence_` and
    `log_evidence_error_`.

    Parameters
    ----------
    temperatures : int, default=24
        The length of the ladder, at least 3. Raise it if over half of the swaps are rejected.
    max_steps : int, default=12
        The most gradients that a replica takes between two swaps.

    Examples
    --------
    >>> from dubito import BNNRegressor, methods
    >>> model = BNNRegressor((8,), prior="gaussian", method=methods.Tempering(temperatures=32))
    """

    temperatures: int = 24
    max_steps: int = 12

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.whole("temperatures", self.temperatures, least=3)
