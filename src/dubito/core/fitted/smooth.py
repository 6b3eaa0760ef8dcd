"""A Gaussian process for few rows, kept as draws of the weights of random Fourier features.

So it holds no training rows, and each draw is one function everywhere (Rahimi and Recht, 2007).
"""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints


class Smooth(NamedTuple):
    features: Ints  # (inputs,): which of the table's each is
    levels: Ints  # (inputs,): the entry that it indicates, or -1 for a number
    frequencies: Floats  # (targets, inputs, waves)
    weights: Floats  # (targets, draws, 2 waves)
    center: Floats  # (targets,)

    def inputs(self, x: Floats) -> Floats:
        own = x[:, self.features]
        return np.where(self.levels < 0, own, own == self.levels)

    def draws(self, x: Floats) -> Floats:
        """(draws, targets, rows), from (rows, features)."""
        found = self.weights @ waves(self.inputs(x), self.frequencies).swapaxes(1, 2)
        return np.asarray(found.swapaxes(0, 1) + self.center[:, None])


def waves(x: Floats, frequencies: Floats) -> Floats:
    """(..., rows, 2 waves), whose inner products are about the squared-exponential kernel."""
    angles = x @ frequencies
    return np.concatenate([np.cos(angles), np.sin(angles)], axis=-1) / angles.shape[-1] ** 0.5
