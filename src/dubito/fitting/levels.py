"""Draw each output's bias afresh, given the rest of its draw.

The level of all predictions together is the posterior's stiffest direction, so the errors of
MCLMC's steps gather there: on thousands of rows its sd is two or three times too large. One row
hardly feels that, and a total feels little else.
"""

import numpy as np
from scipy.special import ndtri

from dubito.common.arrays import Floats, Ints
from dubito.core.fitted.posterior import Posterior, log_likelihoods
from dubito.core.model import Member
from dubito.core.priors.auto import OUTPUT_BIAS, Auto
from dubito.inference.samplers.base import Sampler
from dubito.inference.samplers.mclmc import MCLMC
from dubito.training.table import Training

_LEAST_ROWS = 200  # on fewer the steps are short, and a bias is far from Gaussian
_MOST_OUTPUTS = 4  # each costs a pass, and among more no one level is much stiffer than the rest
_NUDGE = 1e-7


def need_redrawing(posterior: Posterior, sampler: Sampler, rows: int) -> bool:
    return (
        isinstance(sampler, MCLMC)
        and isinstance(posterior.model.prior, Auto)
        and posterior.model.network.outputs <= _MOST_OUTPUTS
        and rows >= _LEAST_ROWS
    )


def redrawn(posterior: Posterior, table: Training, rng: np.random.Generator) -> tuple[Member, ...]:
    """From a Gaussian whose curvature is the sum of the rows' squared slopes.

    A draw stays as it is if it would lose twice as much density as that Gaussian can, and a nat.
    Metropolis's rule would also hold on to those far out, which most need to move.
    """
    model, count = posterior.model, posterior.model.network.outputs
    members = [Member(own, draws.copy()) for own, draws in posterior.members]
    biases = [own.network.unflatten(draws).biases[-1][..., :count] for own, draws in members]
    old = np.concatenate([own.reshape(-1, count) for own in biases], dtype=float)
    rows, step = np.arange(len(table.x)), posterior.block_rows
    blocks = [
        (own, posterior.last_layer(table.inputs(own))) for own in np.split(rows, rows[step::step])
    ]

    def fits(own: Ints, last: Floats, shift: Floats) -> Floats:
        """(draws, cells)."""
        each = posterior.given(model.plus(last, shift[..., None]), table.inputs(own).fields)
        return log_likelihoods(each, table.y[:, own]).reshape(len(last), -1)

    slope, before = -old / OUTPUT_BIAS**2, _log_prior(old)
    curvature = np.tile(np.eye(count) / OUTPUT_BIAS**2, (len(old), 1, 1))
    with np.errstate(all="ignore"):
        for own, last in blocks:
            here, weight = fits(own, last, 0 * old), table.weight[:, own].ravel()
            slopes = np.stack([fits(own, last, at) - here for at in _NUDGE * np.eye(count)], 1)
            slopes = np.nan_to_num(slopes, posinf=0, neginf=0) / _NUDGE
            slope, before = slope + slopes @ weight, before + here @ weight
            curvature += slopes * weight @ slopes.swapaxes(1, 2)
        sizes, axes = np.linalg.eigh(curvature)
        was = -(slope[:, None] @ axes)[:, 0] / np.sqrt(sizes)
        now = ndtri((rng.random(old.shape).argsort(axis=0) + 0.5) / len(old))  # stratified
        shift = (axes @ ((now - was) / np.sqrt(sizes))[..., None])[..., 0]
        after = _log_prior(old + shift) + sum(
            fits(own, last, shift) @ table.weight[:, own].ravel() for own, last in blocks
        )
    new = np.where((before - after < np.sum(now**2, axis=1) + 1)[:, None], old + shift, old)
    for own in biases:
        taken, new = np.split(new, [own[..., 0].size])
        own[:] = taken.reshape(own.shape)
    return tuple(members)


def _log_prior(biases: Floats) -> Floats:
    return -np.sum(biases**2, axis=1) / (2 * OUTPUT_BIAS**2)
