"""The approximating network of Kong and Kim's Theorem 1, and Lemma B.8's composition of them."""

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
_BYTES_PER_TERM = 1500  # One coefficient of a fine cube takes this while the circuit is built.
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
    """Check that rounding errors, amplified by gates of gain R, stay below the target M^(-2β).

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
    """Construct a network within c M^(-2β) of a β-Hölder function (Kong and Kim, Theorem 1).

    Parameters
    ----------
    f : callable
        A function from a vector to a number, in `jax.numpy`. It is evaluated on [-a, a]^dim only.
    dim : int
        The number of inputs, from 1 to 3.
    smoothness : float
        The smoothness β.
    resolution : int
        The resolution M. The width grows as M^dim, and the depth as log M.
    negative_slope : float, default=0.1
        The slope of the leaky ReLU below zero.
    half_width : float, default=1.0
        The bound a on the inputs.
    rescale : bool, default=True
        Whether to rescale the layers (Lemma A.1), which keeps the parameters bounded.

    Returns
    -------
    ExplicitNetwork
        The network, which can be called on an array of shape (n, dim).

    Examples
    --------
    >>> from dubito import theory
    >>> network = theory.approximate(lambda x: x[0] ** 2, dim=1, smoothness=2, resolution=3)
    >>> network([[0.0], [0.5]]).shape
    (2,)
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
    """One function g of a composition (Kong and Kim, Definition 2). Calling it evaluates it.

    Parameters
    ----------
    function : callable
        A function from a vector to a number, in `jax.numpy`.
    inputs : sequence of int or Part
        Its 1 to 3 inputs. Each is the index of a coordinate of x, or another part.
    smoothness : float
        The function's Hölder smoothness.

    Examples
    --------
    >>> from dubito import theory
    >>> float(theory.Part(lambda v: v[0] * v[1], [0, 2], smoothness=2)([2.0, 0.0, 3.0]))
    6.0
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
    """Construct a network within c · max n^(-β / (2β + d)) of a composition (Lemma B.8).

    Parameters
    ----------
    part : Part
        The outermost function of the composition.
    dim : int
        The number of inputs.
    n : float
        Each part gets Theorem 1's network at M = n^(1 / (2 (2β + d))), rounded up to at least 2.
    negative_slope : float, default=0.1
        The slope of the leaky ReLU below zero.
    half_width : float, default=1.0
        The inputs lie within ±half_width.

    Returns
    -------
    ExplicitNetwork
        The network. Its weights are SciPy's sparse arrays, since dense ones would take gigabytes.

    Examples
    --------
    >>> from dubito import theory
    >>> square = theory.Part(lambda v: v[0] ** 2, [1], smoothness=2)
    >>> network = theory.approximate_composition(square, dim=3, n=100)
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
        """Return a part's signal and a bound on it, which clipping guarantees."""
        if not isinstance(part, Part):
            return wiring.inputs[part], half_width
        signals, bounds = zip(*map(build, part.inputs), strict=True)
        x = [circuit.carried(signal, max(each.layer for each in signals)) for signal in signals]
        axes = np.meshgrid(*(np.linspace(-b, b, _RANGE_POINTS) for b in bounds))
        values = cells.values_of(part.function, np.stack(axes, -1).reshape(-1, len(x)))
        limit = _RANGE_MARGIN * float(np.abs(values).max()) or 1.0
        output = _sum_over_grids(
            part.function, x, part.smoothness, _resolution(part, n), max(bounds)
        )
        return circuit.clip(output, -limit, limit), limit

    output = build(part)[0]
    return circuit.rescaled(_padded(output, 2 * output.layer))


def _padded(output: Signal, most_layers: int) -> ExplicitNetwork:
    """Add identity layers, as in Lemma A.6, over which the rescaling can spread large gains."""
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
