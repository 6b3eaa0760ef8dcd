"""The normal distribution, and mixtures of it."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from scipy.special import ndtr

from dubito.backends.arrays import constant, xp
from dubito.backends.special import LOG_ROOT_TWO_PI
from dubito.backends.tails import Tails, normal_tails
from dubito.core.distributions.base import Numeric
from dubito.core.distributions.mixture import Mixture
from dubito.core.shapes import Cells, PerRow


@dataclass(frozen=True)
class Normal(Numeric):
    location: Cells
    sharpness: Cells  # 1 / sd, which spares every formula a division

    def mean(self) -> Cells:
        return self.location

    def variance(self) -> Cells:
        return 1 / self.sharpness**2

    def exponent(self, y: PerRow) -> Cells:
        return -0.5 * ((y - self.location) * self.sharpness) ** 2

    def log_density(self, y: PerRow) -> Cells:
        return self.exponent(y) + (xp.log(self.sharpness) - LOG_ROOT_TWO_PI)

    def density(self, y: PerRow) -> Cells:
        return np.exp(np.maximum(self.exponent(y), -300) - LOG_ROOT_TWO_PI) * self.sharpness

    def cdf(self, y: PerRow) -> Cells:
        return ndtr((y - self.location) * self.sharpness)

    def near(self, y: PerRow) -> tuple[Cells, ...]:
        z = (y - self.location) * self.sharpness
        density = np.exp(np.maximum(-0.5 * z * z, -300) - LOG_ROOT_TWO_PI) * self.sharpness
        return ndtr(z), density, -z * self.sharpness * density

    def tails(self, y: PerRow) -> Tails:
        return normal_tails((y - self.location) * self.sharpness)

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        gap, variance, (chance, density, _) = y - self.location, self.variance(), self.near(y)
        first = gap * chance + variance * density
        return first, gap * first + variance * chance

    def sample(self, rng: np.random.Generator) -> Cells:
        return rng.normal(self.location, 1 / self.sharpness)


@dataclass(frozen=True)
class Normals(Mixture):
    """A mixture of normals. Those that share a location have the widest last."""

    @property
    def concentric(self) -> bool:
        return all(part.location is self.parts[0][1].location for _, part in self.parts)

    def mean(self) -> Cells:
        return self.parts[0][1].location if self.concentric else super().mean()

    def log_density(self, y: PerRow) -> Cells:
        # The largest exponent is factored out, so no term overflows and one log suffices.
        exponents = [part.exponent(y) for _, part in self.parts]
        largest = exponents[-1]
        if not self.concentric:
            largest = constant(reduce(xp.maximum, exponents))
        terms = (
            share * part.sharpness * (1 if own is largest else xp.exp(own - largest))
            for (share, part), own in zip(self.parts, exponents, strict=True)
        )
        return xp.log(reduce(add, terms)) + largest - LOG_ROOT_TWO_PI

    def sample(self, rng: np.random.Generator) -> Cells:
        location, sharpness = vars(self.parts[0][1]).values()
        left = rng.random(location.shape)
        for share, part in self.parts[1:]:
            own, left = (left >= 0) & (left < share), left - share
            location = np.where(own, part.location, location)
            sharpness = np.where(own, part.sharpness, sharpness)
        return Normal(location, sharpness).sample(rng)
