"""Turn the draws of a sampled width into those of a plain network, and a record of the widths."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from dubito.diagnostics.widths import WidthMixing
from dubito.inference.width_moves import Tally
from dubito.model.posterior import Member
from dubito.model.widths import Widths


def settle(member: Member, tallies: list[Tally]) -> tuple[Member, Widths, WidthMixing]:
    """The network is as wide as the widest draw. Units that a draw does not use are all zeros."""
    model, draws = member
    ladder, network = model.ladder, model.network
    assert ladder is not None
    tally = Tally(*map(np.concatenate, zip(*tallies, strict=True)))
    values = np.array(ladder.widths)
    trace = values[draws[..., -model.heights :].astype(int)]
    needed = network.width_needed()
    own = np.broadcast_to(trace, (*trace.shape[:2], len(network.hidden)))
    flat = draws[..., : network.size].copy()
    weights = network.unflatten(flat)
    for layer, width in enumerate(network.hidden):
        idle = np.arange(width) >= own[..., layer, None]
        weights.matrices[layer][idle] = weights.biases[layer][idle] = 0
    kept = flat[..., needed <= trace.max()], draws[..., network.size : -model.heights]
    narrower = replace(network, hidden=(int(trace.max()),) * len(network.hidden))
    # A run that was cut short in its tuning has only its draws to count.
    counted = (trace[..., None] == values).sum(axis=1)
    visits = np.asarray(tally.visits if tally.visits.sum(axis=-1).all() else counted, float)
    widths = Widths(
        values,
        np.array(ladder.resolutions, int),
        softmax(ladder.log_prior),
        visits / visits.sum(axis=-1, keepdims=True),
        trace,
    )
    plain = replace(model, network=narrower, ladder=None)
    moves = np.sum([tally.accepted, tally.passages], axis=1) / visits[:, 0].sum()
    mixing = WidthMixing.of(trace, widths.shares, widths.prior, *moves)
    return Member(plain, np.concatenate(kept, axis=-1)), widths, mixing
