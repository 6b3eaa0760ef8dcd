"""The functions that the studies try to recover."""

from collections.abc import Callable
from typing import Any

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Floats, Tensor
from dubito.papers.theory.construction.approximation import Part

NOISE = 0.2  # This is the noise's sd in the studies of contraction and coverage.
_OCTAVES = 24
_GOLDEN_ANGLE = 2.399963


def cantor(x: Floats) -> Floats:
    """Return the Cantor function, by reading ternary digits as binary up to the first 1."""
    value, going = np.zeros_like(x), np.ones(x.shape, bool)
    for place in range(1, 34):
        digit = np.minimum(np.floor(3 * x), 2)
        value += going * (digit > 0) / 2**place
        x, going = 3 * x - digit, going & (digit != 1)
    return value


def inverse_log(x: Floats) -> Floats:
    return np.where(x > 0, 1 / np.log(np.maximum(x, 1e-300) / 2), 0.0)


def blocks(x: Floats) -> Floats:
    """Return the Blocks function of Donoho and Johnstone (1994), who also give HeaviSine."""
    steps = np.array([0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81])
    rises = np.array([4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2])
    return (x[:, None] > steps) @ rises


def heavisine(x: Floats) -> Floats:
    return 4 * np.sin(4 * np.pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x)


def weierstrass(smoothness: float, dim: int = 1, seed: int = 0) -> Callable[[Tensor], Tensor]:
    """Return Σ 2^(-kβ) cos(2^(k+1) θ_k · x + φ_k), for x on the last axis and unit vectors θ_k.

    It has smoothness β at every point, and no more. For a whole β it falls short by a logarithm.
    """
    octaves = np.arange(_OCTAVES)
    directions = np.random.default_rng(seed).normal(size=(dim, _OCTAVES))
    frequencies = 2.0 ** (octaves + 1) * directions / np.linalg.norm(directions, axis=0)
    phases, sizes = 1 + _GOLDEN_ANGLE * (octaves + seed), 2.0 ** (-octaves * smoothness)
    return lambda x: xp.cos(x @ frequencies + phases) @ sizes


def square_waves(smoothness: float) -> Callable[[Floats], Floats]:
    """Return Σ 2^(-ks) sign cos(2^(k+1) x + φ_k), for one input on the last axis and s < 1.

    It has a jump in every interval, so it is in no Hölder class. Its Besov smoothness in L¹ is s.
    """
    octaves = np.arange(_OCTAVES)
    phases, sizes = 1 + _GOLDEN_ANGLE * octaves, 2.0 ** (-octaves * smoothness)
    return lambda x: np.sign(np.cos(x * 2.0 ** (octaves + 1) + phases)) @ sizes


def figure_one() -> Part:
    """Return the composition of Kong and Kim's Figure 1: 8 inputs, and hardest pair (4, 3)."""
    layout = [(4, (0, 1, 2)), (4, (3, 4)), (5, (5, 6, 7))]
    inner = [Part(weierstrass(b, len(axes), k), axes, b) for k, (b, axes) in enumerate(layout, 1)]
    return Part(weierstrass(5, 3, 4), inner, 5)


def on_rows(part: Any, x: Floats) -> Floats:
    """Evaluate a composition of the functions above on an array of shape (rows, inputs)."""
    if not isinstance(part, Part):
        return x[:, part]
    return part.function(np.column_stack([on_rows(each, x) for each in part.inputs]))
