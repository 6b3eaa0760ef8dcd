"""Theorem 1, and Lemma B.8's composition of such networks."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax.numpy as jnp
import numpy as np

from dubito.common import checks
from dubito.common.machine import GIB, TooLarge, capacity
from dubito.papers.theory.construction import cells, circuit
from dubito.papers.theory.construction.cells import Cells, Grid, degree
from dubito.papers.theory.construction.circuit import ExplicitNetwork, Signal

_LOG_EPSILON = -52 * math.log(2)
_BYTES_PER_TERM = 1500  # of a fine cube's coefficient, while the circuit is written
_RANGE_POINTS, _RANGE_MARGIN = 21, 1.25
_USUAL_WEIGHT = 4.0


def check_request(dim: int, smoothness: float, resolution: int, slope: float, dense: bool) -> None:
    """Refuse a construction that float64 cannot resolve, or that would not fit in memory."""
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
    each_term = cubes**2 + 500 * grids * smoothness * math.log2(resolution)
    written = _BYTES_PER_TERM * terms * each_term
    if not dense:
        return float(written)
    lookups = [grids * (k * cubes + 8 * dim * resolution) for k in (4, 2 * terms, 4 * terms + 2)]
    products = grids * (12 * terms + 8 * dim)
    layers = 2 * smoothness * math.log2(resolution) + 1
    cells = lookups[1] * (lookups[0] + lookups[2]) + lookups[2] * products + layers * products**2
    return float(written + 8 * cells)


def approximate(
    f: Callable[..., Any],
    dim: int,
    smoothness: float,
    resolution: int,
    negative_slope: float = 0.1,
    half_width: float = 1.0,
    *,
    rescale: bool = True,
) -> ExplicitNetwork:
    """Kong and Kim's Theorem 1: a network within c M^(-2β) of a β-Hölder f on [-a, a]^dim.

    `f` maps a vector of length `dim` to a number, and is written in `jax.numpy`. It is evaluated
    inside the box only. `resolution` is M and `half_width` is a. The width grows as M^dim and the
    depth as log M. The parameters stay bounded, unless `rescale` is false.
    """
    check_request(dim, smoothness, resolution, negative_slope, dense=True)
    checks.positive("half_width", half_width)
    wiring = circuit.Circuit(dim, float(negative_slope))
    output = _sum_over_grids(f, wiring.inputs, smoothness, resolution, half_width)
    network = _padded(output, int(12 + 6 * smoothness * math.log2(resolution)))
    network = circuit.rescaled(network) if rescale else network
    return replace(network, weights=[matrix.toarray() for matrix in network.weights])


@dataclass(frozen=True)
class Part:
    """One function g of a composition (Definition 2), with 1 to 3 inputs.

    Each input is the position of a coordinate of x, or another part. Calling a part evaluates it.
    """

    function: Callable[..., Any]
    inputs: Sequence["int | Part"]
    smoothness: float

    def __call__(self, x: Any) -> Any:
        values = [each(x) if isinstance(each, Part) else x[each] for each in self.inputs]
        return self.function(jnp.stack(values))


def approximate_composition(
    part: Part, dim: int, n: float, negative_slope: float = 0.1, half_width: float = 1.0
) -> ExplicitNetwork:
    """Lemma B.8: a network within c · max n^(-β / (2β + d)) of a composition on [-a, a]^dim.

    Each part gets Theorem 1's network at M = n^(1 / (2 (2β + d))), rounded up to at least 2. The
    weights are SciPy's sparse arrays, since dense ones would take many gigabytes.
    """
    checks.whole("dim", dim)
    checks.positive("n", n)
    checks.positive("half_width", half_width)
    for each in _parts(part, dim):
        check_request(
            len(each.inputs), each.smoothness, _resolution(each, n), negative_slope, False
        )
    wiring = circuit.Circuit(dim, float(negative_slope))

    def build(part: "int | Part") -> tuple[Signal, float]:
        """The signal, and a bound on it. An inner output is clipped, so that the bound is sure."""
        if not isinstance(part, Part):
            return wiring.inputs[part], half_width
        signals, bounds = zip(*map(build, part.inputs), strict=True)
        x = [circuit.carried(signal, max(each.layer for each in signals)) for signal in signals]
        axes = np.meshgrid(*(np.linspace(-b, b, _RANGE_POINTS) for b in bounds))
        values = cells.values_of(part.function, np.stack(axes, -1).reshape(-1, len(x)))
        reach = _RANGE_MARGIN * float(np.abs(values).max()) or 1.0
        output = _sum_over_grids(
            part.function, x, part.smoothness, _resolution(part, n), max(bounds)
        )
        return circuit.clip(output, -reach, reach), reach

    output = build(part)[0]
    return circuit.rescaled(_padded(output, 2 * output.layer))


def _padded(output: Signal, most_layers: int) -> ExplicitNetwork:
    """Identity layers, as in Lemma A.6, give the rescaling room to spread the large gains over."""
    network = output.circuit.network(output)
    wanted = math.ceil(circuit.log_gains(network).sum() / math.log(_USUAL_WEIGHT)) - 1
    depth = min(wanted, most_layers)
    return (
        output.circuit.network(circuit.carried(output, depth)) if depth > output.layer else network
    )


def _sum_over_grids(
    f: Callable[..., Any], x: Sequence[Signal], smoothness: float, resolution: int, a: float
) -> Signal:
    grids = Grid.shifted(len(x), int(resolution), float(smoothness), float(a))
    tables = cells.coefficients(f, grids)
    return circuit.total(Cells(x, *each).weighted() for each in zip(grids, tables, strict=True))


def _resolution(part: Part, n: float) -> int:
    checks.positive("smoothness", part.smoothness)
    return max(2, math.ceil(n ** (0.5 / (2 * part.smoothness + len(part.inputs))) - 1e-9))


def _parts(part: Part, dim: int) -> Iterator[Part]:
    if not isinstance(part, Part):
        raise ValueError(f"A composition is a theory.Part, not {part!r}.")
    yield part
    for each in part.inputs:
        if isinstance(each, Part):
            yield from _parts(each, dim)
        elif each not in range(dim):
            raise ValueError(f"An input must be a Part or a position below {dim}, not {each!r}.")
