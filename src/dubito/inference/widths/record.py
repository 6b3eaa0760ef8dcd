"""Turn the draws of a sampled width into those of a plain network, and a record of the widths."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from scipy.special import softmax

from dubito.inference.widths.mixing import WidthMixing, standard_error
from dubito.model.model import Member
from dubito.model.priors.ladder import Ladder


class Widths(NamedTuple):
    """A height is the width of all layers, or of one."""

    values: Int[np.ndarray, " rungs"]
    resolutions: Int[np.ndarray, " rungs"]  # Lee and Lee's N, or empty
    prior: Float[np.ndarray, " rungs"]
    shares: Float[np.ndarray, "chains heights rungs"]  # of all transitions after the tuning
    trace: Int[np.ndarray, "chains draws heights"]
    starts: Int[np.ndarray, " chains"] | None = None  # the rungs; format 1 has none

    @property
    def errors(self) -> Float[np.ndarray, " rungs"]:
        """Of each width's probability, in the mean over the heights."""
        return standard_error(self.shares.mean(axis=1), self.starts)


def settle(member: Member, states: list[Any]) -> tuple[Member, Widths | None, WidthMixing | None]:
    """The network is as wide as the widest draw. Units that a draw does not use are all zeros."""
    model, draws = member
    ladder, network = model.prior, model.network
    if not isinstance(ladder, Ladder):
        return member, None, None
    visits, *moves = map(np.concatenate, zip(*(state[1:] for state in states), strict=True))
    flat, rungs, noise = np.split(draws.copy(), [network.size, network.size + ladder.heights], -1)
    values = np.array(ladder.widths)
    trace = values[rungs.astype(int)]
    own = np.broadcast_to(trace, (*trace.shape[:2], len(network.hidden)))
    weights = network.unflatten(flat)
    for layer, width in enumerate(network.hidden):
        idle = np.arange(width) >= own[..., layer, None]
        weights.matrices[layer][idle] = weights.biases[layer][idle] = 0
    kept = np.concatenate([flat[..., network.width_needed() <= trace.max()], noise], axis=-1)
    narrower = replace(network, hidden=(int(trace.max()),) * len(network.hidden))
    if not visits.sum(axis=-1).all():  # a run cut short in its tuning has only its draws to count
        visits = (trace[..., None] == values).sum(axis=1)
    shares = visits / visits.sum(axis=-1, keepdims=True, dtype=float)
    resolutions, prior = np.array(ladder.resolutions, int), softmax(ladder.log_prior)
    starts, rates = np.resize(ladder.starts, len(trace)), np.sum(moves, axis=1) / visits[:, 0].sum()
    mixing = WidthMixing.of(trace, shares, prior, starts, *rates)
    plain = replace(model, network=narrower, prior=ladder.prior)
    return Member(plain, kept), Widths(values, resolutions, prior, shares, trace, starts), mixing
