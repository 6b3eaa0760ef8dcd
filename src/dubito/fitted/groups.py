"""The effects of groups that the fit has not seen."""

import numpy as np
from scipy.special import ndtri

from dubito.common.arrays import Floats, Mask
from dubito.model.model import Member


def with_fresh_spreads(member: Member) -> Member:
    model, draws = member
    if not model.stage.groups:
        return member
    before, own = np.split(draws.reshape(-1, model.draw_size), [-model.stage.size], axis=1)
    own = model.stage.with_fresh_spreads(own, np.random.default_rng(0))
    return Member(model, np.hstack([before, own]).reshape(draws.shape))


def new_effects(spreads: Floats, is_new: Mask, seeds: Floats) -> Floats:
    """(draws, outputs, rows), from spreads (draws, groupings, outputs); the rest have a line each.

    Over the draws, a group takes each of a normal's quantiles once, in an order of its own. So its
    rows share an effect that is independent of the others', and adds little Monte Carlo error.
    """
    draws, _, outputs = spreads.shape
    levels = ndtri((np.arange(draws) + 0.5) / draws)
    levels = np.tile(levels / (levels.std() or 1), (outputs, 1)).T
    effects = np.zeros((draws, outputs, is_new.shape[1]))
    for index in np.flatnonzero(is_new.any(axis=1)):
        found, which = np.unique(seeds[index, is_new[index]], return_inverse=True)
        each = [np.random.default_rng(abs(int(seed))).permuted(levels, axis=0) for seed in found]
        effects[..., is_new[index]] += spreads[:, index, :, None] * np.stack(each, -1)[..., which]
    return effects
