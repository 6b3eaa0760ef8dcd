"""Normal mixtures whose costly formulas run in a compiled kernel, to float32 precision."""

from dataclasses import dataclass, replace

import numpy as np

from dubito.common.arrays import Cells, Floats, PerRow
from dubito.common.caching import cached
from dubito.kernels.llvm import calls
from dubito.kernels.llvm.instructions import LANES
from dubito.model.likelihoods.clipped import ClippedDistribution, SoftClipped
from dubito.model.likelihoods.distribution import Numeric
from dubito.model.likelihoods.inflated import InflatedDistribution
from dubito.model.likelihoods.normal import Normal, Normals
from dubito.model.likelihoods.rounded import RoundedDistribution

# The number of arrays that each kernel returns.
_TERMS = {"cdf": 1, "near": 3, "shortfall": 2, "variance": 1}


def fused(distribution: Numeric) -> Numeric:
    """Return the same distribution, with its normals evaluated by the kernel if there is one."""
    if isinstance(
        distribution, ClippedDistribution | InflatedDistribution | RoundedDistribution | SoftClipped
    ):
        return replace(distribution, inner=fused(distribution.inner))
    if isinstance(distribution, Normals) and calls.installed("outputs"):
        return FusedNormals(distribution.parts, distribution.center)
    if isinstance(distribution, Normal) and calls.installed("outputs"):
        return FusedNormals(((1.0, distribution),))
    return distribution


@dataclass(frozen=True)
class FusedNormals(Normals):
    """A mixture of normals that the compiled kernel evaluates."""

    def cdf(self, y: PerRow) -> Cells:
        return self._sums("cdf", y, pooled=False)[0]

    def shortfall(self, y: PerRow | float) -> tuple[Cells, Cells]:
        first, second = self._sums("shortfall", y, pooled=False)
        return first, second

    def variance(self) -> Cells:
        within = self._sums("variance", 0.0, pooled=False)[0]
        if self.concentric:
            return within
        mean = self.mean()
        return within + self._weighted(lambda part: (part.location - mean) ** 2)

    def pooled(self, name: str, y: PerRow | float) -> Floats:
        """Return a kernel's results averaged over the draws, as (terms, targets, rows).

        The kernel "near" gives the CDF, the density and the density's slope.
        """
        return self._sums(name, y, pooled=True)[:, 0]

    @cached
    def _operands(self) -> list[list[tuple[Floats, list[int]]]]:
        return [
            [*map(_padded, (weight, part.location, part.inverse_sd))] for weight, part in self.parts
        ]

    @cached
    def _shape(self) -> tuple[int, ...]:
        arrays = (
            a for weight, part in self.parts for a in (weight, part.location, part.inverse_sd)
        )
        return np.broadcast_shapes((1, 1, 1), *map(np.shape, arrays))

    def _sums(self, name: str, y: PerRow | float, pooled: bool) -> Floats:
        """Run a kernel on each component, and return the weighted sum of the results."""
        draws, targets, rows = np.broadcast_shapes(self._shape, np.shape(y))
        sums = np.zeros((_TERMS[name], 1 if pooled else draws, targets, rows + -rows % LANES))
        code, last = calls.installed(name), (_padded(y), _padded(sums[0]))
        for part in self._operands:
            arrays, strides = zip(*part, *last, strict=True)
            sizes = draws, *sums.shape[2:], *(k for steps in strides for k in steps), sums[0].size
            code(np.array(sizes, np.int32), *arrays)
        return np.asarray(sums[..., :rows] / draws if pooled else sums[..., :rows])


def _padded(value: Floats | float) -> tuple[Floats, list[int]]:
    """Return the array padded to whole SIMD vectors, and its strides (0 where it broadcasts)."""
    array = np.array(value, float, copy=None, ndmin=3)
    shape = array.shape
    if short := -shape[2] % LANES:
        array = np.concatenate([array, np.repeat(array[..., -1:], short, axis=2)], axis=2)
    strides = shape[1] * array.shape[2], array.shape[2], 1
    return np.ascontiguousarray(array), [k * (n > 1) for k, n in zip(strides, shape, strict=True)]
