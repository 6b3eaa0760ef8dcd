"""Lee and Lee's sparse networks for Besov functions: their Lemma 6, and Theorems 1 to 3."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import scipy
from scipy import special

from dubito.common import checks
from dubito.model.architectures.base import Architecture, Design, Size
from dubito.model.architectures.holder import whole_above
from dubito.model.priors.base import Prior
from dubito.model.priors.sizes import LEAST_RESOLUTION, ResolutionLadder
from dubito.model.priors.sparse import GaussianMixture, SpikeAndSlab

_MOST_START_COST = 100.0  # The warm start's width is at most this many nats below the prior's mode.
_LEAST_SPIKE = 1e-3  # The paper's Appendix D has this floor on the spike's sd.
_TAIL_CONSTANT = 5.0  # This is Theorem 3's K, which must exceed 4.


@dataclass(frozen=True)
class Besov(Architecture):
    """Lee and Lee's sparse network for the Besov class B^s_{p,q}, sized by a resolution N.

    For n rows there are ⌈depth_constant · log n⌉ layers of ⌈width_constant · N⌉ units, and
    ⌈sparsity_constant · N log n⌉ parameters, at most all, are nonzero.

    Parameters
    ----------
    s : float, optional
        The smoothness, which gives N = ⌈n^(d / (2s + d))⌉. Without it, N is sampled (Theorem 2): it
        is max(2, ⌈Z / (log n)^log_power⌉) for a zero-truncated Poisson Z.
    p, q : float, default=inf
        The other indices of the class. The sizes do not depend on `q`.
    depth_constant, width_constant, sparsity_constant : float, default=0.25, 2.0, 2.0
        The constants in the sizes above.
    bound : float, default=4.0
        The parameters lie within ±bound, or for a sampled N within ±bound · (N / 2)^bound_power.
    literal : bool, default=False
        Whether Lemma 6 sets the depth, width, sparsity and bound instead. It needs `s`.
    shrinkage : {"spike_and_slab", "gaussian_mixture"}, default="spike_and_slab"
        The prior that follows from the sizes. The mixture needs `s`.
    rate : float, default=3.0
        The Poisson rate of Z.
    log_power : float, default=0.0
        The power of log n that divides Z. The paper's is 2, which pins N for any practical n.
    max_resolution : int, default=20
        The largest sampled N.
    bound_power : float, default=1.0
        The power of N by which the bound grows when N is sampled.

    Examples
    --------
    >>> from dubito import BNNRegressor, architectures
    >>> model = BNNRegressor(hidden=architectures.Besov(s=1.5), activation="relu")
    """

    s: float | None = None
    p: float = math.inf
    q: float = math.inf
    depth_constant: float = field(default=0.25, kw_only=True)
    width_constant: float = field(default=2.0, kw_only=True)
    sparsity_constant: float = field(default=2.0, kw_only=True)
    bound: float = field(default=4.0, kw_only=True)
    literal: bool = field(default=False, kw_only=True)
    shrinkage: str = field(default="spike_and_slab", kw_only=True)
    rate: float = field(default=3.0, kw_only=True)
    log_power: float = field(default=0.0, kw_only=True)
    max_resolution: int = field(default=20, kw_only=True)
    bound_power: float = field(default=1.0, kw_only=True)

    def __post_init__(self) -> None:
        for name in ("depth_constant", "width_constant", "sparsity_constant", "bound", "rate"):
            checks.positive(name, getattr(self, name))
        for name in ("p", "q"):
            if getattr(self, name) != math.inf:
                checks.positive(name, getattr(self, name))
        checks.flag("literal", self.literal)
        checks.one_of("shrinkage", self.shrinkage, ["spike_and_slab", "gaussian_mixture"])
        checks.whole("max_resolution", self.max_resolution, least=LEAST_RESOLUTION + 1)
        if not (checks.is_number(self.log_power) and 0 <= self.log_power <= 2):
            raise ValueError(f"log_power must lie between 0 and 2, not {self.log_power!r}.")
        if not (checks.is_number(self.bound_power) and 0 <= self.bound_power <= 4):
            raise ValueError(f"bound_power must lie between 0 and 4, not {self.bound_power!r}.")
        if self.s is not None:
            checks.positive("s", self.s)
        elif self.literal or self.shrinkage != "spike_and_slab":
            raise ValueError("literal and shrinkage need a known smoothness. Give s as well.")
        elif self.width_constant < 1:
            raise ValueError("With no smoothness s, width_constant must be at least 1.")

    @property
    def is_sampled(self) -> bool:
        return self.s is None

    def _size(self, rows: int, inputs: int) -> Size:
        if self.s is None:
            return self._at(self.max_resolution, rows, inputs)
        check_embedding(self.s, self.p, inputs)
        resolution = max(LEAST_RESOLUTION, whole_above(rows ** (inputs / (2 * self.s + inputs))))
        if self.literal:
            return _lemma_6(resolution, inputs, self.s, self.p)
        return self._at(resolution, rows, inputs)

    def _at(self, resolution: int, rows: int, inputs: int) -> Size:
        depth = whole_above(self.depth_constant * math.log(rows))
        size = Size(inputs, depth, whole_above(self.width_constant * resolution))
        nonzero = whole_above(self.sparsity_constant * resolution * math.log(rows))
        nonzero = min(nonzero, size.parameters)
        growth = (resolution / LEAST_RESOLUTION) ** (self.bound_power * self.is_sampled)
        return replace(size, resolution=resolution, nonzero=nonzero, bound=self.bound * growth)

    def _design(self, size: Size, rows: int, prior: Prior | None) -> Design:
        assert size.bound is not None
        hidden = (size.width,) * size.depth
        sparse = SpikeAndSlab(bound=size.bound, nonzero=size.nonzero)
        if self.s is not None:
            if prior is None and self.shrinkage == "gaussian_mixture":
                prior = mixture_for(size, rows, self.s, self.literal)
            return hidden, prior or sparse
        if prior is not None:
            raise ValueError(
                "Besov() with no smoothness brings its own spike-and-slab prior. Leave prior at "
                "'auto', or use hidden='adaptive'."
            )
        resolutions = range(LEAST_RESOLUTION, self.max_resolution + 1)
        sizes = [self._at(resolution, rows, size.inputs) for resolution in resolutions]
        log_prior = self._log_prior(rows)
        ladder = ResolutionLadder(
            SpikeAndSlab(bound=size.bound),
            tuple(each.width for each in sizes),
            tuple(log_prior.tolist()),
            1,
            (int(np.flatnonzero(log_prior > -_MOST_START_COST)[-1]),),
            tuple(each.nonzero or 0 for each in sizes),
            tuple(each.bound or 0 for each in sizes),
        )
        return hidden, ladder

    def _log_prior(self, rows: int) -> np.ndarray:
        """Return the log prior of each resolution, relative to the most probable."""
        divisor = max(1.0, math.log(rows)) ** self.log_power
        z = np.arange(1, int(self.max_resolution * divisor) + 1)
        resolution = np.maximum(LEAST_RESOLUTION, np.ceil(z / divisor))
        log_pmf, rungs = scipy.stats.poisson.logpmf(z, self.rate), np.unique(resolution)
        log_prior = np.array([special.logsumexp(log_pmf[resolution == n]) for n in rungs])
        return np.asarray(log_prior - log_prior.max())


def check_embedding(s: float, p: float, inputs: int) -> None:
    """Raise a ValueError unless s > d (1/p - 1/2), which embeds the Besov class in L²."""
    if s <= (least := _excess(p, inputs)):
        raise ValueError(
            f"With p = {p:g} and {checks.counted(inputs, 'input')}, the smoothness s must exceed "
            f"d (1/p - 1/2) = {least:g}, not be {s:g}. Raise s or p."
        )


def _excess(p: float, inputs: int) -> float:
    """Return Lemma 6's ω, for the error in L²."""
    return inputs * max(0.0, 1 / p - 0.5)


def _lemma_6(resolution: int, d: int, s: float, p: float) -> Size:
    """Return Lemma 6's sizes, with τ(N) · c(d, m) where the paper prints a power.

    The hidden constant in B is taken as 1. The lemma's L counts the affine maps, so there are L - 1
    hidden layers.
    """
    m = max(2, math.floor(s + max(0.0, 1 - 1 / p)) + 1)
    omega, rough = _excess(p, d), max(0.0, d / p - s)
    spread = 2 * omega / (s - omega) + 1 / d
    log_n = math.log(resolution)
    log_tau = -(s / d + spread * rough) * log_n - math.log(log_n)
    log_c = -np.logaddexp(0, math.log(2 * d * math.e) + m * math.log(2 * math.e) - math.log(m) / 2)
    stages = math.ceil((max(d, m) * math.log(3) - log_tau - log_c) / math.log(2) + 5)
    maps, unit = 3 + 2 * stages * math.ceil(math.log2(max(d, m))), 6 * d * m * (m + 2) + 2 * d
    return Size(
        d,
        maps - 1,
        resolution * unit,
        resolution=resolution,
        nonzero=(maps - 1) * unit**2 * resolution + resolution,
        bound=math.exp(min(700.0, spread * max(1.0, rough) * log_n)),
    )


def log_error(rows: int, inputs: int, s: float) -> float:
    """Return log ε, for the paper's rate ε = n^(-s / (2s + d)) (log n)^1.5."""
    return -s / (2 * s + inputs) * math.log(rows) + 1.5 * math.log(math.log(max(rows, 2)))


def log_spike_radius(size: Size, log_epsilon: float) -> float:
    """Return the log of Theorem 3's a = ε / (72 L (B ∨ 1)^(L - 1) (W + 1)^L), for L affine maps."""
    layers, bound = size.depth + 1, max(1.0, size.bound or 1.0)
    growth = (layers - 1) * math.log(bound) + layers * math.log(size.width + 1)
    return log_epsilon - math.log(72 * layers) - growth


def mixture_for(size: Size, rows: int, s: float, literal: bool) -> GaussianMixture:
    """Return the mixture with slab weight S/T and a spike within ±a, floored as in the paper.

    The literal slab has the variance B² / (2 K n ε²). With a practical bound that would be far too
    narrow to fit with, so the slab then has the variance of the uniform one.
    """
    assert size.nonzero is not None
    assert size.bound is not None
    log_epsilon = log_error(rows, size.inputs, s)
    share = min(size.nonzero / size.parameters, 0.99)
    spike = math.exp(log_spike_radius(size, log_epsilon)) / -special.ndtri(share / 200)
    divisor = 2 * _TAIL_CONSTANT * rows * math.exp(2 * log_epsilon) if literal else 3
    return GaussianMixture(share, max(_LEAST_SPIKE, float(spike)), size.bound / divisor**0.5)
