"""A Kronecker-factored metric: a preconditioner for the weights of each layer.

A layer's Fisher information is close to the Kronecker product of two small matrices, one over its
inputs and one over its units (Martens and Grosse, 2015). In the eigenvectors of those two it is
close to diagonal, so each rotated coordinate can have its own step size (George et al., 2018).
The factors are running means of G Gᵀ and Gᵀ G, for the layer's gradient G, as in SOAP (Vyas et
al., 2024). Coordinates outside the network are not rotated.
"""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dubito.common.arrays import Ints, Position, Scalar, Tensor
from dubito.kernels.llvm.instructions import TILE
from dubito.kernels.xla import calls

_BLOCKS_AT_A_TIME = 4  # The count is rounded up, so that networks share compiled code.
_NOWHERE = np.iinfo(np.int32).max


class Blocks(NamedTuple):
    """The blocks are the layers' weight matrices, padded to one shape.

    A matrix has a line for each input and one for the bias. A large layer is cut into several
    blocks.
    """

    shapes: Annotated[Tensor, "blocks 2"]
    places: Annotated[Tensor, "blocks lines units"]  # They are indices into a position.

    @classmethod
    def of(cls, matrices: Sequence[Ints], biases: Sequence[Ints]) -> "Blocks":
        """Return the blocks for the indices of each layer's weights (units, inputs) and biases."""
        units = TILE * (1 + (max(map(len, biases)) > TILE))
        layers = [
            np.vstack([matrix.T, bias]) for matrix, bias in zip(matrices, biases, strict=True)
        ]
        parts = [
            part
            for layer in layers
            for strip in np.array_split(layer, -(-len(layer) // (units + 1)))
            for part in np.array_split(strip, -(-layer.shape[1] // units), axis=1)
        ]
        count = -(-len(parts) // _BLOCKS_AT_A_TIME) * _BLOCKS_AT_A_TIME
        shapes = np.zeros((count, 2), np.int32)
        places = np.full((count, units + 1, units), _NOWHERE, np.int32)
        for k, part in enumerate(parts):
            shapes[k], places[k, : len(part), : part.shape[1]] = part.shape, part
        return cls(shapes, places)

    def matrices(self, vector: Position) -> Array:
        return jnp.take(vector, self.places, mode="fill", fill_value=0)


class Sides(NamedTuple):
    """Each block has two square matrices, which are its Kronecker factors or their eigenvectors."""

    left: Annotated[Tensor, "blocks lines lines"]
    right: Annotated[Tensor, "blocks units units"]

    @classmethod
    def identity(cls, blocks: Blocks) -> "Sides":
        count, *sizes = blocks.places.shape
        return cls(*(jnp.tile(jnp.eye(size), (count, 1, 1)) for size in sizes))

    @property
    def transposed(self) -> "Sides":
        return Sides(self.left.mT, self.right.mT)


def rotated(blocks: Blocks, axes: Sides, vector: Position) -> Position:
    """Replace each block M of the vector by leftᵀ M right. The transposed axes rotate it back."""
    if calls.is_ready():
        shapes = vector.shape, (2 * blocks.places[0].size,)
        return calls.call("rotation", shapes, *blocks, *axes, vector, input_output_aliases={4: 0})[
            0
        ]
    matrices = axes.left.mT @ blocks.matrices(vector) @ axes.right
    return jnp.asarray(vector).at[blocks.places].set(matrices, mode="drop")


def observed(blocks: Blocks, factors: Sides, gradient: Position, rate: Scalar) -> Sides:
    """Move the factors' running means towards those of one gradient."""
    each = blocks.matrices(gradient)
    seen = Sides(each @ each.mT, each.mT @ each)
    return jax.tree.map(lambda old, new: old + rate * (new - old), factors, seen)


def eigenvectors(blocks: Blocks, factors: Sides) -> Sides:
    """Return the factors' eigenvectors by falling eigenvalue, with those of the padding last."""

    decompose: Any = partial(jax.lax.linalg.eigh, symmetrize_input=False)
    # A batched decomposition waits for XLA's threads, all of which the chains may hold.
    if jax.default_backend() == "cpu":
        decompose = jax.custom_batching.sequential_vmap(decompose)

    def of_side(matrices: Array, sizes: Array) -> Array:
        at = jnp.arange(matrices.shape[1])
        padding = jnp.diag(1.0 + at) * (at >= sizes[:, None, None])
        traces = jnp.trace(matrices, axis1=1, axis2=2)[:, None, None]
        return jax.vmap(decompose)(padding - matrices / (traces + 1e-20))[0]

    return Sides(*map(of_side, factors, blocks.shapes.T))
