"""Say whether a fit can be trusted, and what to do if not.

Chains of a network settle in different modes, so R-hat stays above 1 in good fits. The verdict
rests instead on whether the pooled predictions would change on another run.
"""

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from dubito.common import checks
from dubito.common.arrays import Floats
from dubito.diagnostics import convergence
from dubito.diagnostics.convergence import Evidence, WidthMixing
from dubito.diagnostics.held_out import ForecastCheck, HeldOutSummary

_LEAST_DRAWS_PER_CHAIN = 10
_LEAST_DRAWS = 40
_MOST_INSTABILITY = 0.3
_MOST_DRIFT = 0.5
_MOST_REJECTED = 0.3
_MOST_DIVERGENT = 0.05
_LEAST_SIGNAL = 0.15  # in predictive standard deviations
_LEAST_SHARE = 0.1
_LEAST_MOVEMENT = 1e-4
_MOST_SHORTFALL = 1.5  # nats per row
_MOST_BEHIND_START = 0.2  # nats per row


class Traces(NamedTuple):
    """What the verdict needs to know of a sampling run."""

    predictions: Floats  # (chains, draws, quantities), in predictive standard deviations
    log_likelihood: Floats  # (chains, draws), the mean over rows
    networks: list[str]  # each chain's model
    rejected: Floats  # (chains,)
    divergences: int | None = None  # for samplers that have them
    signal: float | None = None  # for approximations: how much the prediction varies over rows
    share: float = 1.0  # of the planned work that a time limit allowed
    width: WidthMixing | None = None
    shortfall: float = 0.0  # nats per row by which the warm start's held-out score is surely better
    evidence: Evidence | None = None


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """How sampling went, and whether the model suits the data.

    It is `diagnostics_` of a fitted model, and prints as a summary. Chains of a network settle in
    different modes, so R-hat stays above 1 in good fits, and the verdict rests on `instability`.

    Attributes
    ----------
    warnings : list of str
        Each problem with its remedy. The list is empty if the fit is sound.
    rhat, ess : float
        The rank-normalised split R-hat and the bulk effective sample size of the predictions, as
        medians over rows. Of several networks, they are the worst R-hat and the summed ESS.
    log_likelihood_rhat, log_likelihood_ess : float
        The same for the mean log likelihood.
    instability : float
        The Monte Carlo standard error of the pooled prediction, from the spread between chains,
        in predictive standard deviations. Above 0.3 it brings a warning.
    rejected : float
        The proportion of transitions that were undone because the energy error blew up.
    divergences : int or None
        The number of divergent transitions, for samplers that have them.
    stuck_chains : list of int
        The chains that do not move, reject many steps, or fit far worse than the others.
    networks : list of str
        A description of each chain's network.
    draws : int
        The number of draws per chain.
    width : WidthMixing or None
        How the width mixed, if it was sampled.
    shapes : list of str
        A description of the likelihood family of each numeric target.
    misfits : list of str
        The warnings that are about the model, and not about the sampler.
    held_out : HeldOutSummary or None
        The scores on held-out rows, if any were held out.
    strays : list of int
        The positions, from 0, of the rows whose target was discounted as an outlier.
    ahead : ForecastCheck or None
        The coverage of forecasts from earlier times, if the rows have a time.
    time : list of str
        The columns from which the time is read.
    evidence : Evidence or None
        The marginal likelihood and the round trips, if the method was tempering.

    Examples
    --------
    >>> import numpy as np
    >>> import dubito
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 2))
    >>> y = X[:, 0] + rng.normal(size=100)
    >>> diagnostics = dubito.BNNRegressor(random_state=0).fit(X, y).diagnostics_
    >>> diagnostics.ok, diagnostics.warnings
    (True, [])
    """

    warnings: list[str]
    rhat: float
    ess: float
    log_likelihood_rhat: float
    log_likelihood_ess: float
    instability: float
    rejected: float
    divergences: int | None
    stuck_chains: list[int]
    networks: list[str]
    draws: int
    width: WidthMixing | None = None
    shapes: list[str] = field(default_factory=list)
    misfits: list[str] = field(default_factory=list)
    held_out: HeldOutSummary | None = None
    strays: list[int] = field(default_factory=list)
    ahead: ForecastCheck | None = None
    time: list[str] = field(default_factory=list)
    evidence: Evidence | None = None

    @property
    def ok(self) -> bool:
        """Whether there are no warnings."""
        return not self.warnings

    def __repr__(self) -> str:
        kinds = list(dict.fromkeys(self.networks))
        pooled = " and ".join(f"{kind} ({self.networks.count(kind)})" for kind in kinds)
        rows = {
            "chains": f"{len(self.networks)}, with {checks.counted(self.draws, 'draw')} each; "
            + (f"an ensemble of {pooled}" if len(kinds) > 1 else kinds[0]),
            "instability": f"{self.instability:.2f} predictive sd (limit {_MOST_INSTABILITY})",
            "predictions": f"R-hat {self.rhat:.2f}, ESS {self.ess:.0f}",
            "log likelihood": f"R-hat {self.log_likelihood_rhat:.2f}, "
            f"ESS {self.log_likelihood_ess:.0f}",
            "rejected steps": f"{self.rejected:.1%}"
            + ("" if self.divergences is None else f" ({self.divergences:,} divergent)"),
            "stuck chains": checks.listing(self.stuck_chains) or "none",
        }
        if self.strays:
            rows["outliers"] = f"row{'s' * (len(self.strays) > 1)} " + checks.listing(
                [k + 1 for k in self.strays]
            )
        if self.width:
            rows["width"] = str(self.width)
        if self.evidence:
            rows["log evidence"] = str(self.evidence)
        verdict = (
            "Sampling worked: the pooled predictions are stable."
            if self.ok
            else "Do not trust this fit yet."
        )
        problems = [
            textwrap.fill(text, 88, initial_indent="  - ", subsequent_indent="    ")
            for text in self.warnings
        ]
        lines = [("target", family) for family in self.shapes]
        lines += [*[("time", checks.listing(self.time))] * bool(self.time), *rows.items()]
        scores = self.held_out.sentences() if self.held_out else []
        scores += [str(self.ahead)] * bool(self.ahead)
        return "\n".join(
            [*scores, verdict, *problems, *(f"  {name:<16}{text}" for name, text in lines)]
        )


def judge(traces: Traces) -> Diagnostics:
    """Return the diagnostics of a run."""
    predictions, log_likelihood, networks, rejected, divergences, *_ = traces
    groups = [np.flatnonzero(np.array(networks) == name) for name in dict.fromkeys(networks)]
    # A quantity that is the same in every draw (a clipped output, say) tells nothing of mixing.
    varying = np.ptp(predictions, axis=(0, 1)) > 0
    informative = predictions[..., varying] if varying.any() else predictions
    stuck = _stuck_chains(traces)
    instability = _instability(predictions)
    rhat, ess = _mixing(informative, groups)
    log_likelihood_rhat, log_likelihood_ess = _mixing(log_likelihood[..., None], groups)
    return Diagnostics(
        warnings=list(_problems(traces, stuck, instability)),
        rhat=rhat,
        ess=ess,
        log_likelihood_rhat=log_likelihood_rhat,
        log_likelihood_ess=log_likelihood_ess,
        instability=instability,
        rejected=float(rejected.mean()),
        divergences=divergences,
        stuck_chains=stuck,
        networks=networks,
        draws=predictions.shape[1],
        width=traces.width,
        evidence=traces.evidence,
    )


def _mixing(values: Floats, groups: list[np.ndarray]) -> tuple[float, float]:
    """Return the worst model's R-hat and the models' summed ESS, as medians over quantities."""
    if values.shape[1] < convergence.LEAST_DRAWS:
        return np.inf, float(len(values))

    def per_model(statistic: Callable[[Floats], Floats]) -> list[float]:
        return [float(np.median(statistic(values[group]))) for group in groups]

    return max(per_model(convergence.rhat)), sum(per_model(convergence.ess))


def _root_mean_square(values: Floats) -> float:
    return float(np.sqrt(np.mean(values**2)))


def _instability(predictions: Floats) -> float:
    """Return the standard error of the pooled prediction, from the spread between chains."""
    chains, draws, _ = predictions.shape
    parts = predictions if chains > 1 else np.array_split(predictions[0], min(draws, 4))
    if len(parts) < 2:
        return np.inf
    means = np.stack([part.mean(axis=0) for part in parts])
    return _root_mean_square(means.std(axis=0, ddof=1)) / len(means) ** 0.5


def _stuck_chains(traces: Traces) -> list[int]:
    """Return the chains that do not move, reject many steps, or fit far worse than the others."""
    fit = np.median(traces.log_likelihood, axis=1)
    movement = np.sqrt(traces.predictions.var(axis=1).mean(axis=-1))
    still = (movement < _LEAST_MOVEMENT) & (traces.predictions.shape[1] > 1)
    # On separable classes every draw predicts 0 or 1 without a loss, however far the chain moves.
    still &= np.abs(traces.log_likelihood).max(axis=1) > _LEAST_MOVEMENT
    networks = np.array(traces.networks)
    best_alike = np.array([fit[networks == name].max() for name in networks])
    stuck = still | (traces.rejected > _MOST_REJECTED) | (fit < best_alike - _MOST_SHORTFALL)
    return np.flatnonzero(stuck).tolist()  # type: ignore[no-any-return]


def _problems(traces: Traces, stuck: list[int], instability: float) -> Iterator[str]:
    """Yield a warning, with its remedy, for each problem of the run."""
    chains, draws, _ = traces.predictions.shape
    longer = 'Refit with more effort (effort="thorough", or --effort thorough)'
    if traces.share < _LEAST_SHARE:
        yield (
            f"The time limit allowed only {traces.share:.0%} of the planned sampling, too little "
            "for the chains to settle. Allow more time, or use less effort."
        )
        return
    if draws < _LEAST_DRAWS_PER_CHAIN or chains * draws < _LEAST_DRAWS:
        yield (
            f"Too few draws: {checks.counted(chains, 'chain')} of {draws} can neither describe "
            f"the posterior nor be checked. Leave draws unset, or ask for {_LEAST_DRAWS} or more."
        )
        return
    if traces.width:
        yield from filter(None, (traces.width.problem(), traces.width.caveat()))
    if traces.evidence and (unmixed := traces.evidence.problem()):
        yield unmixed
    if stuck:
        yield (
            f"{checks.counted(len(stuck), 'chain')} of {chains} got stuck, so the intervals may "
            f"be wrong. {longer}, and check that the prior and any fixed noise suit the data."
        )
    if traces.divergences and traces.rejected.mean() > _MOST_DIVERGENT:
        yield (
            f"{traces.divergences:,} transitions diverged, so part of the posterior may be "
            "missed. Raise the method's target_acceptance, to 0.95 say."
        )
    if traces.signal is not None and traces.signal < _LEAST_SIGNAL:
        yield (
            "The variational fit collapsed to the mean: it predicts about the same for every row. "
            "Unless the inputs tell nothing, use method 'mclmc' or a smaller network."
        )
    elif traces.shortfall > _MOST_BEHIND_START:
        yield (
            "The method is too coarse for this table: on rows that it had not seen, its own warm "
            f"start scores at least {traces.shortfall:.1f} nats per row better. Use method 'mclmc' "
            "with its defaults, or a lower energy_variance or step_size."
        )
    if instability > _MOST_INSTABILITY:
        yield (
            f"The chains disagree: another run would move the predictions by about "
            f"{instability:.2f} of their standard deviation. {longer}, or with more chains."
        )
    early, late = (part.mean(axis=(0, 1)) for part in np.array_split(traces.predictions, 2, 1))
    if (drift := _root_mean_square(late - early)) > _MOST_DRIFT:
        yield (
            f"The predictions had not settled: they moved by {drift:.2f} of their standard "
            f"deviation between the two halves of the run. {longer}."
        )
