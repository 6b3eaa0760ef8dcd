"""Whether the chains of a sampled width agree on it, and whether its limit held them back."""

from dataclasses import dataclass

import numpy as np

from dubito.common.arrays import Floats, Ints
from dubito.inference import convergence

_MOST_RHAT = 1.2
_MOST_AT_LIMIT = 0.1
_CERTAIN = 0.95


@dataclass(frozen=True)
class WidthMixing:
    """With a width for each layer, the figures are those of the worst."""

    rhat: float
    ess: float
    acceptance: float  # the share of proposed births and deaths
    passages: float  # the share of transitions in which a unit faded in or out
    at_limit: float  # the posterior mass on the widest sixteenth of the widths
    lowest: float  # of the chains' mean widths
    highest: float

    @classmethod
    def of(
        cls, trace: Ints, shares: Floats, prior: Floats, acceptance: float, passages: float
    ) -> "WidthMixing":
        """`trace` is (chains, draws, heights) and `shares` (chains, heights, rungs)."""
        chains, draws, _ = trace.shape
        varying = trace[..., np.ptp(trace, axis=(0, 1)) > 0].astype(float)
        if not varying.size and (shares @ prior).min() > _CERTAIN:  # the prior leaves no choice
            rhat, ess = 1.0, float(chains * draws)
        elif not varying.size or draws < convergence.LEAST_DRAWS:
            rhat, ess = np.inf, float(chains)
        else:
            rhat, ess = convergence.rhat(varying).max(), convergence.ess(varying).min()
        top = shares.mean(axis=0)[:, -max(1, shares.shape[-1] // 16) :].sum(axis=-1).max()
        means = trace.mean(axis=(1, 2))
        return cls(*map(float, (rhat, ess, acceptance, passages, top, means.min(), means.max())))

    @property
    def mixed(self) -> bool:
        return self.rhat <= _MOST_RHAT

    def problem(self) -> str | None:
        if self.at_limit < _MOST_AT_LIMIT:
            return None
        return (
            f"{self.at_limit:.0%} of the width's posterior is piled at its limit, so the data may "
            "want a wider network. Raise max_width (for Besov, max_resolution)."
        )

    def caveat(self) -> str | None:
        if self.mixed:
            return None
        return (
            f"The chains have not mixed over the width (R-hat {self.rhat:.1f}): their means run "
            f"from {self.lowest:.1f} to {self.highest:.1f}. Read the width's posterior as that "
            "range only; more effort or draws may narrow it. The predictions are judged apart."
        )

    def __str__(self) -> str:
        return (
            f"R-hat {self.rhat:.2f}, ESS {self.ess:.0f}{'' if self.mixed else ' (not mixed)'}; "
            f"accepted {self.acceptance:.1%} of jumps, passed in {self.passages:.1%} of transitions"
        )
