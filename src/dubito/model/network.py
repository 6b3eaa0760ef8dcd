"""The network of Kong and Kim's Definition 1, with a choice of activation.

Activations are laid out as features by rows, which makes the gradient of a small network
up to 2.5 times faster on a CPU than the usual layout.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dubito.common.arrays import Ints, Tensor
from dubito.model.shapes import Cells, Features
from dubito.model.special import namespace, sigmoid


def _leaky_relu(x: Tensor, slope: float) -> Tensor:
    return namespace(x).where(x > 0, x, slope * x)


ACTIVATIONS: dict[str, Callable[[Tensor, float], Tensor]] = {
    "leaky_relu": _leaky_relu,
    "relu": lambda x, _: _leaky_relu(x, 0.0),
    "tanh": lambda x, _: namespace(x).tanh(x),
    "silu": lambda x, _: x * sigmoid(x),
}


class Weights(NamedTuple):
    matrices: tuple[Float[Tensor, "*draws out fan_in"], ...]
    biases: tuple[Float[Tensor, "*draws out"], ...]
    linear: Float[Tensor, "*draws outputs inputs"]  # it has no columns without a linear path
    in_use: Float[Tensor, " layers"] = None  # if given, no weight leaves a layer's later units


@dataclass(frozen=True)
class Network:
    """A shape and an activation; it holds no numbers.

    `side_outputs` follow the `outputs` in the last layer. They steer the likelihood (the noise
    level, say) and are no part of the regression function. `linear_path` adds a linear function
    of the inputs to the outputs.
    """

    inputs: int
    hidden: tuple[int, ...]
    outputs: int = 1
    side_outputs: int = 0
    activation: str = "leaky_relu"
    negative_slope: float = 0.1
    linear_path: bool = False

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """(out, in) of each layer."""
        widths = (self.inputs, *self.hidden, self.outputs + self.side_outputs)
        return [(out, fan_in) for fan_in, out in pairwise(widths)]

    @property
    def size(self) -> int:
        """The number of weights and biases."""
        layers = sum(out * (fan_in + 1) for out, fan_in in self.shapes)
        return layers + self.outputs * self.inputs * self.linear_path

    def unflatten(self, flat: Tensor) -> Weights:
        """Split the last axis: each layer's matrix by rows, then its bias; last the linear path."""
        lead, at = flat.shape[:-1], 0
        matrices, biases = [], []
        for out, fan_in in self.shapes:
            matrices.append(flat[..., at : at + out * fan_in].reshape(*lead, out, fan_in))
            at += out * fan_in
            biases.append(flat[..., at : at + out])
            at += out
        linear = flat[..., at : self.size].reshape(
            *lead, self.outputs, self.inputs * self.linear_path
        )
        return Weights(tuple(matrices), tuple(biases), linear)

    def flatten(self, weights: Weights) -> Tensor:
        lead = weights.linear.shape[:-2]
        pieces = []
        for matrix, bias in zip(weights.matrices, weights.biases, strict=True):
            pieces += [matrix.reshape(*lead, -1), bias]
        if self.linear_path:
            pieces.append(weights.linear.reshape(*lead, -1))
        return namespace(pieces[0]).concatenate(pieces, axis=-1)

    def fan_in_scales(self, like: Tensor) -> Tensor:
        """1/√fan-in for each weight and 1 for each bias, flat, as an array of `like`'s kind."""
        xp = namespace(like)
        ones = self.unflatten(xp.ones(self.size, like.dtype))
        matrices = tuple(matrix / matrix.shape[-1] ** 0.5 for matrix in ones.matrices)
        return self.flatten(Weights(matrices, ones.biases, ones.linear / self.inputs**0.5))

    def width_needed(self) -> Ints:
        """For each flat weight, how wide the hidden layers must be to hold it."""
        needed = np.zeros(self.size, int)
        parts = self.unflatten(needed)
        for layer, width in enumerate(self.hidden):
            counts = np.arange(1, width + 1)
            np.maximum(parts.matrices[layer], counts[:, None], out=parts.matrices[layer])
            parts.biases[layer][:] = parts.matrices[layer + 1][:] = counts
        return needed

    def __call__(self, weights: Weights, x: Features, fed: Features = None) -> tuple[Cells, Cells]:
        """The outputs and the side outputs. The layers take `fed`, if given, in place of `x`."""
        activate = ACTIVATIONS[self.activation]
        h = x if fed is None else fed
        for matrix, bias in zip(weights.matrices[:-1], weights.biases[:-1], strict=True):
            h = activate(matrix @ h + bias[..., None], self.negative_slope)
        last, side = self.split(weights.matrices[-1] @ h + weights.biases[-1][..., None])
        return last + weights.linear @ x if self.linear_path else last, side

    def split(self, last: Cells) -> tuple[Cells, Cells]:
        return last[..., : self.outputs, :], last[..., self.outputs :, :]

    def describe(self) -> str:
        if not self.hidden:
            return "linear"
        return f"{'x'.join(map(str, self.hidden))} {self.activation}"
