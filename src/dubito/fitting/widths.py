"""Turn the draws of a sampled width into those of a plain network, and a record of the widths."""

from typing import Any

import numpy as np
from scipy.special import softmax

from dubito.core.diagnostics.widths import WidthMixing, Widths
from dubito.core.model import Member
from dubito.core.priors.ladder import Ladder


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
    if not visits.sum(axis=-1).all():  # a run cut short in its tuning has only its draws to count
        visits = (trace[..., None] == values).sum(axis=1)
    shares = visits / visits.sum(axis=-1, keepdims=True, dtype=float)
    resolutions, prior = np.array(ladder.resolutions, int), softmax(ladder.log_prior)
    starts, rates = np.resize(ladder.starts, len(trace)), np.sum(moves, axis=1) / visits[:, 0].sum()
    mixing = WidthMixing.of(trace, shares, prior, starts, *rates)
    plain = model.with_network(hidden=(int(trace.max()),) * len(network.hidden), prior=ladder.prior)
    return Member(plain, kept), Widths(values, resolutions, prior, shares, trace, starts), mixing
