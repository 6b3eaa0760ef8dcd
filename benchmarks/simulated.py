"""Simulated targets of each shape, on three inputs, each with its true distribution."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats


class Truth(NamedTuple):
    """A mixture of SciPy's distributions and of point masses, each after its share."""

    parts: list[tuple[Any, Any]]
    low: float = -np.inf  # values beyond an end are seen as that end
    high: float = np.inf

    def draw(self, rng: np.random.Generator, rows: int) -> np.ndarray:
        y, left = np.zeros(rows), rng.random(rows)
        for share, part in self.parts:
            own = part if np.isscalar(part) else part.rvs(rows, random_state=rng)
            y, left = np.where((left >= 0) & (left < share), own, y), left - share
        return np.clip(y, self.low, self.high)

    def log_density(self, y: np.ndarray) -> np.ndarray:
        mass, density = np.zeros(len(y)), np.zeros(len(y))
        for share, part in self.parts:
            if np.isscalar(part):
                mass += share * (y == part)
            elif hasattr(part, "pmf"):
                mass += share * part.pmf(y)
            else:
                density += share * part.pdf(y)
                mass += share * ((y == self.low) * part.cdf(y) + (y == self.high) * part.sf(y))
        return np.log(np.where(mass > 0, mass, density))

    def chance_of_zero(self, rows: int) -> np.ndarray:
        if self.low != 0 and not any(np.isscalar(p) or hasattr(p, "pmf") for _, p in self.parts):
            return np.zeros(rows)
        with np.errstate(divide="ignore"):
            return np.exp(self.log_density(np.zeros(rows)))


def _one(part: Any, *ends: float) -> Truth:
    return Truth([(1.0, part)], *ends)


def _zeros(chance: np.ndarray, part: Any) -> Truth:
    return Truth([(chance, 0.0), (1 - chance, part)])


def _counts(mean: np.ndarray, size: float) -> Any:
    return stats.nbinom(size, size / (size + mean))


def _beta(logit: np.ndarray, precision: float, scale: float = 1) -> Any:
    return stats.beta(precision * special.expit(logit), precision * special.expit(-logit), 0, scale)


def _ratings(f: np.ndarray) -> Truth:
    steps = stats.norm.cdf(np.array([-np.inf, 1.5, 2.5, 3.5, 4.5, np.inf])[:, None], 3 + f, 0.6)
    return Truth([(share, float(k)) for k, share in enumerate(np.diff(steps, axis=0), 1)])


# Each takes two functions of the inputs, and comes with the ends of its support.
SHAPES: dict[str, tuple[Callable[[Any, Any], Truth], float, float]] = {
    "normal": (lambda f, g: _one(stats.norm(f, 0.3)), -np.inf, np.inf),
    "far from 0": (lambda f, g: _one(stats.norm(100 + 5 * f, 2)), -np.inf, np.inf),
    "heavy tails": (lambda f, g: _one(stats.t(3, f, 0.3)), -np.inf, np.inf),
    "skewed": (lambda f, g: _one(stats.gumbel_r(2 * f, 1)), -np.inf, np.inf),
    "log-normal": (lambda f, g: _one(stats.lognorm(1.1, scale=np.exp(f))), 0, np.inf),
    "gamma": (lambda f, g: _one(stats.gamma(0.7, scale=50 * np.exp(f))), 0, np.inf),
    "weibull": (lambda f, g: _one(stats.weibull_min(2.5, scale=np.exp(f / 2))), 0, np.inf),
    "poisson": (lambda f, g: _one(stats.poisson(np.exp(0.5 + f))), 0, np.inf),
    "negative binomial": (lambda f, g: _one(_counts(np.exp(1.5 + f), 1.5)), 0, np.inf),
    "counts with zeros": (
        lambda f, g: _zeros(special.expit(g), _counts(np.exp(2 + f), 8)),
        0,
        np.inf,
    ),
    "amounts with zeros": (
        lambda f, g: _zeros(special.expit(g), stats.lognorm(0.8, scale=300 * np.exp(f))),
        *(0, np.inf),
    ),
    "signed with zeros": (
        lambda f, g: _zeros(special.expit(g), stats.norm(f, 0.5)),
        -np.inf,
        np.inf,
    ),
    "clipped at 0": (lambda f, g: _one(stats.norm(0.3 + f, 0.4), 0), 0, np.inf),
    "piled at 100": (lambda f, g: _one(stats.norm(90 + 10 * f, 6), -np.inf, 100), -np.inf, 100),
    "shares": (lambda f, g: _one(_beta(1.5 * f, 6)), 0, 1),
    "percentages": (lambda f, g: _one(_beta(1 + f, 12, 100)), 0, 100),
    "shares with 0 and 1": (
        lambda f, g: Truth(
            [(0.3 * special.expit(g), 0.0), (0.3 * special.expit(-g), 1.0), (0.7, _beta(f, 8))]
        ),
        *(0, 1),
    ),
    "clipped shares": (lambda f, g: _one(stats.norm(0.5 + 0.4 * f, 0.15), 0, 1), 0, 1),
    "ratings": (lambda f, g: _ratings(f), 1, 5),
    "out of ten": (lambda f, g: _one(stats.binom(10, special.expit(1.5 * f))), 0, 10),
    "two modes": (
        lambda f, g: Truth(
            [
                (special.expit(g), stats.norm(3 + f, 0.4)),
                (special.expit(-g), stats.norm(f / 2, 0.3)),
            ]
        ),
        *(-np.inf, np.inf),
    ),
    "mirrored modes": (
        lambda f, g: Truth([(0.5, stats.norm(sign * (2.5 + f), 0.3)) for sign in (-1, 1)]),
        *(-np.inf, np.inf),
    ),
    "three modes": (
        lambda f, g: Truth([(1 / 3, stats.norm(f + at, 0.3)) for at in (-2.5, 0, 2.5)]),
        *(-np.inf, np.inf),
    ),
    "rare extras": (
        lambda f, g: Truth([(0.96, stats.norm(f, 0.1)), (0.04, stats.norm(f + 5, 1))]),
        *(-np.inf, np.inf),
    ),
    "extras for some": (
        lambda f, g: Truth(
            [(1 - 0.15 * (g > 0), stats.norm(f, 0.2)), (0.15 * (g > 0), stats.norm(f + 4, 1))]
        ),
        *(-np.inf, np.inf),
    ),
    "large claims": (
        lambda f, g: Truth(
            [
                (0.93, stats.lognorm(0.2, scale=100 * np.exp(f))),
                (0.07, stats.lognorm(0.5, scale=600 * np.exp(f))),
            ]
        ),
        *(0, np.inf),
    ),
}


def simulate(shape: str, rows: int, seed: int) -> tuple[np.ndarray, np.ndarray, Truth]:
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, (rows, 3))
    f = 0.8 * np.sin(1.5 * x[:, 0]) + 0.25 * x[:, 1] * x[:, 2] + 0.2 * x[:, 1]
    truth = SHAPES[shape][0](f, x[:, 2] - 0.5 * x[:, 0] ** 2)
    return x, truth.draw(rng, rows), truth
