"""Refuse a construction that float64 cannot resolve, or that would not fit in memory."""

import math

from dubito.common import checks
from dubito.common.memory import GIB, TooLarge, capacity
from dubito.research.theory.construction.taylor import degree

_LOG_EPSILON = -52 * math.log(2)
_BYTES_PER_TERM = 1500  # of a fine cube's coefficient, while the circuit is written


def check_request(dim: int, smoothness: float, resolution: int, slope: float, dense: bool) -> None:
    checks.whole("dim", dim)
    checks.positive("smoothness", smoothness)
    checks.whole("resolution", resolution, least=2)
    checks.slope(slope)
    if dim > 3:
        raise ValueError(
            f"The construction is offered for 1 to 3 inputs, not {dim}: its width grows as "
            "(2M)^d. A function made of parts with few inputs suits approximate_composition."
        )
    _check_rounding(dim, smoothness, int(resolution), slope)
    needed = _bytes_needed(int(dim), smoothness, int(resolution), dense)
    if needed > capacity() / 2:
        raise TooLarge(
            f"This network needs about {needed / GIB:,.1f} GiB of memory, more than half of the "
            f"{capacity() / GIB:,.1f} GiB there is. Lower resolution or smoothness."
        )


def _check_rounding(dim: int, smoothness: float, resolution: int, slope: float) -> None:
    """Gates of gain R multiply rounding errors, which must stay below the target M^(-2β).

    With a slope, a ReLU is a difference of two units, so a cube that is switched off still leaks.
    The leaks move the strips, which are 1/R wide.
    """
    log_m = math.log(resolution)
    log_noise = log_rounding = _LOG_EPSILON + (2 * smoothness + 2) * log_m
    log_allowed = -2 * smoothness * log_m
    if slope:
        log_noise += dim * log_m + math.log(slope / (1 - slope) ** 2)
        log_allowed -= 2 * log_m
    if max(log_noise, log_rounding) > log_allowed:
        raise ValueError(
            f"float64 cannot resolve this network: at resolution {resolution} and smoothness "
            f"{smoothness:g}, its gates would amplify rounding errors past the error of M^(-2β) "
            "that it aims for. Lower resolution or smoothness, or use negative_slope=0."
        )


def _bytes_needed(dim: int, smoothness: float, resolution: int, dense: bool) -> float:
    terms, cubes, grids = math.comb(dim + degree(smoothness), dim), resolution**dim, 2**dim
    written = (
        _BYTES_PER_TERM * terms * (cubes**2 + 500 * grids * smoothness * math.log2(resolution))
    )
    if not dense:
        return float(written)
    lookups = [grids * (k * cubes + 8 * dim * resolution) for k in (4, 2 * terms, 4 * terms + 2)]
    products = grids * (12 * terms + 8 * dim)
    layers = 2 * smoothness * math.log2(resolution) + 1
    cells = lookups[1] * (lookups[0] + lookups[2]) + lookups[2] * products + layers * products**2
    return float(written + 8 * cells)
