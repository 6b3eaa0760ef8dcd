"""Translate a model into instructions for the compiled LLVM kernel."""

from itertools import accumulate

import numpy as np

from dubito.common.arrays import Floats, Tensor
from dubito.kernels.llvm import instructions
from dubito.kernels.llvm.instructions import IDENTITY, LEAKY_RELU, TANH, Instructions, Span, Step
from dubito.model.model import Model
from dubito.model.priors.scales import NONE, Scaling
from dubito.model.terms.base import Lookup
from dubito.model.terms.network import Network

_MAX_CHUNK_ROWS, _CACHE_FLOATS = 512, 2**17  # a chunk of rows should fit the CPU's cache


def can_fuse(model: Model) -> bool:
    """Return whether the kernel can run the model: it has built-in terms only, and no SiLU."""
    built_in = all(type(term).__module__.startswith("dubito.") for term in model.others)
    return built_in and model.network.activation != "silu"


def instructions_for(
    model: Model, rest: int, scaling: Scaling | None = None, in_use: Tensor = None
) -> Instructions:
    """Return the kernel's instructions for the model.

    The parameter vector starts with the network's weights, and the other terms' coefficients start
    at the index `rest`. A "line" is one feature or unit across a chunk of rows.
    """
    network, fed = model.network, sum(term.feeds for term in model.others)
    bent, copies = model.bent, network.inputs * bool(fed)
    lines = list(accumulate([copies, *(units for units, _ in network.shapes)], initial=0))
    steps, pairs, tables, feature = _layers(network, fed, lines, in_use), [], 0, 0
    last, spare, x_lines = lines[-2], lines[-1], model.number_count
    for term, (values, _, basis) in zip(model.others, model.places, strict=True):
        start, x_lines = rest + values.start, basis.stop
        if not isinstance(term, Lookup):  # a matrix times its basis or the numeric features
            size, source = term.lines or model.number_count, NONE - basis.start * bool(term.lines)
            for target, count in ((feature, term.feeds), (last, term.outputs + term.noises)):
                step = Step(start, size, NONE, source, target, size, count, IDENTITY, 0, IDENTITY)
                steps, start = [step] * bool(count) + steps, start + count * size
            feature += term.feeds
            continue
        targets = [*range(feature, feature + term.feeds), *range(last, last + term.outputs)]
        feature += term.feeds
        ends = [(start + k * term.size, line) for k, line in enumerate(targets)]
        # Tables are read in pairs. An odd one is paired with itself, and its copy is discarded.
        for first, second in zip(ends[::2], [*ends[1::2], (ends[-1][0], spare)], strict=False):
            shape = term.size, term.interpolates, term.roots
            pairs.append(instructions.Pair(basis.start, *shape, tables, *first, *second))
            tables += instructions.NODE * term.size * (1 + term.interpolates)
    spans, first_scale, scales = _spans(scaling or Scaling())
    chunk = int(
        np.clip(
            _CACHE_FLOATS // (2 * spare) // instructions.TILE * instructions.TILE,
            instructions.TILE,
            _MAX_CHUNK_ROWS,
        )
    )
    header = instructions.Header(
        *(len(steps), len(pairs), len(spans), first_scale, scales, bent, fed - bent, copies - fed),
        *(last, spare - last, spare + 1, chunk, tables, network.size, 0, 0, x_lines, 0, 0),
    )
    return Instructions(header, [*steps, *pairs, *spans])


def constants(scaling: Scaling, size: int) -> Floats:
    """Return the prior's constants, padded to `size`. The first padded entry is a scale of 1."""
    padded = np.pad(scaling.constants(), ((0, 0), (0, size - scaling.size)))
    padded[0, scaling.size] = 1
    return padded.astype(np.float32)


def slope_of(network: Network) -> float:
    """Return the activation's slope below 0, which is 0 unless it is the leaky ReLU."""
    return network.negative_slope * (network.activation == "leaky_relu")


def _layers(network: Network, fed: int, lines: list[int], in_use: Tensor) -> list[Step]:
    """Return one step for each dense layer of the network."""
    widths = network.hidden if in_use is None else in_use.astype(np.int32)
    used, steps, at = [network.inputs, *widths, network.shapes[-1][0]], [], 0
    activations = [IDENTITY, *[TANH if network.activation == "tanh" else LEAKY_RELU] * len(widths)]
    for k, (units, columns) in enumerate(network.shapes):
        source, traced = (lines[k], used[k]) if k else (0 if fed else NONE, fed)
        place = at, columns, at + units * columns, source, lines[k + 1], used[k], used[k + 1]
        steps.append(Step(*place, [*activations, IDENTITY][k + 1], traced, activations[k]))
        at += units * (columns + 1)
    return steps


def _spans(scaling: Scaling) -> tuple[list[Span], int, int]:
    """Return a span for each run of the prior, the first scale's index, and the scale count."""
    *starts, first_scale = accumulate(map(int, scaling.lengths), initial=0)
    spans = []
    for start, run in zip(starts, scaling.runs, strict=True):
        shared = scaling.size if run.shared == NONE else first_scale + run.shared
        each = NONE if run.each == NONE else first_scale + run.each
        spans.append(Span(start, len(run.factors), shared, each))
    return spans, first_scale, len(scaling.scales) + 1
