"""The network of Kong and Kim's Definition 1, with a choice of activation.

Activations are laid out as features by rows, which makes the gradient of a small network
up to 2.5 times faster on a CPU than the usual layout.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import numpy as np

from dubito.common.array_api import is_jax, xp
from dubito.common.arrays import Cells, Features, Floats, Ints, Tensor
from dubito.common.special import sigmoid
from dubito.model.priors.scales import Scaling
from dubito.model.terms.base import Term, signs_between


def _leaky_relu(x: Tensor, slope: float) -> Tensor:
    return xp.where(x > 0, x, slope * x) if is_jax(x) else np.maximum(x, slope * x)


ACTIVATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "leaky_relu": _leaky_relu,
    "relu": lambda x, _: _leaky_relu(x, 0.0),
    "tanh": lambda x, _: xp.tanh(x),
    "silu": lambda x, _: x * sigmoid(x),
}


class Weights(NamedTuple):
    """The network's weight matrices and biases, by layer."""

    matrices: tuple[Annotated[Tensor, "*draws out fan_in"], ...]
    biases: tuple[Annotated[Tensor, "*draws out"], ...]
    in_use: Annotated[Tensor, "layers"] = None  # if given, the active width of each hidden layer


@dataclass(frozen=True)
class Network(Term):
    """A multilayer perceptron over the numeric features and the other terms' embeddings.

    Its prior may be any of `dubito.priors`. The `side_outputs` follow the `outputs` in the last
    layer. They control other parameters of the likelihood, such as the noise level, and are not
    part of the regression function.

    `directions` holds the monotonic constraints: 1 or -1 for each constrained input, and else 0.
    `follows` says how each output responds to those inputs: 1 or -1 for with or against them, 0 for
    not at all, and None for freely.
    """

    inputs: int
    hidden: tuple[int, ...]
    _: KW_ONLY
    side_outputs: int = 0
    activation: str = "leaky_relu"
    negative_slope: float = 0.1
    prior: Any = None
    directions: tuple[int, ...] = ()
    follows: tuple[int | None, ...] = ()

    lines = 0

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """The (out, in) shape of each layer's matrix."""
        widths = (self.inputs, *self.hidden, self.outputs + self.side_outputs)
        return [(out, fan_in) for fan_in, out in pairwise(widths)]

    @property
    def size(self) -> int:
        """The number of weights and biases."""
        return sum(out * (fan_in + 1) for out, fan_in in self.shapes)

    def unflatten(self, flat: Tensor) -> Weights:
        """Split the last axis into each layer's matrix, row by row, and then its bias."""
        lead, at = flat.shape[:-1], 0
        matrices, biases = [], []
        for out, fan_in in self.shapes:
            matrices.append(flat[..., at : at + out * fan_in].reshape(*lead, out, fan_in))
            at += out * fan_in
            biases.append(flat[..., at : at + out])
            at += out
        return Weights(tuple(matrices), tuple(biases))

    def flatten(self, weights: Weights) -> Tensor:
        pieces = []
        for matrix, bias in zip(weights.matrices, weights.biases, strict=True):
            pieces += [matrix.reshape(*bias.shape[:-1], -1), bias]
        return xp.concatenate(pieces, axis=-1)

    def signs(self) -> Floats:
        """Return the sign constraints on the weights that make the network monotonic.

        Half of each layer's units rise with the constrained inputs, through weights of one sign.
        The other units do not see those inputs, and may have any effect on any unit.
        """
        signs = np.full(self.size, np.nan)
        if self.directions:
            units = [np.arange(width) < (width + 1) // 2 for width in self.hidden]
            matrices = self.unflatten(signs).matrices
            layers = matrices, [self.directions, *units], [*units, self.follows]
            for matrix, sources, targets in zip(*layers, strict=True):
                matrix[:] = signs_between(sources, targets)
        return signs

    def fan_in_scales(self) -> Floats:
        """Return a flat vector of 1/√fan-in for each weight and 1 for each bias."""
        layers = ([fan_in**-0.5] * (out * fan_in) + [1.0] * out for out, fan_in in self.shapes)
        return np.concatenate(list(layers))

    def width_needed(self) -> Ints:
        """Return, for each flat weight, the least hidden width that includes it."""
        needed = np.zeros(self.size, int)
        parts = self.unflatten(needed)
        for layer, width in enumerate(self.hidden):
            counts = np.arange(1, width + 1)
            np.maximum(parts.matrices[layer], counts[:, None], out=parts.matrices[layer])
            parts.biases[layer][:] = parts.matrices[layer + 1][:] = counts
        return needed

    def scaling(self) -> Scaling:
        """Return an empty scaling, since the network's prior has its own coordinates."""
        return Scaling()

    def __call__(self, prepared: Weights, basis: Features, numbers: Features) -> Cells:
        """Return the main outputs, followed by the side outputs."""
        activate, h = ACTIVATIONS[self.activation], numbers
        for matrix, bias in zip(prepared.matrices[:-1], prepared.biases[:-1], strict=True):
            h = activate(matrix @ h + bias[..., None], self.negative_slope)
        return prepared.matrices[-1] @ h + prepared.biases[-1][..., None]

    def split(self, last: Cells) -> tuple[Cells, Cells]:
        """Split the last layer into the main outputs and the side outputs."""
        return last[..., : self.outputs, :], last[..., self.outputs :, :]

    def describe(self) -> str:
        if not self.hidden:
            return "linear"
        return f"{'x'.join(map(str, self.hidden))} {self.activation}"
