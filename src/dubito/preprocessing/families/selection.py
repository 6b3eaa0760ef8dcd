"""List the likelihoods that a target's values allow, and select one by cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from dubito.common import notes
from dubito.common.arrays import Floats, PerTarget, snap
from dubito.data.bounds import BELOW, EXACT
from dubito.data.columns.base import guess_levels
from dubito.data.inputs import LOG_WEIGHT
from dubito.data.targets import Targets
from dubito.model.likelihoods.automatic import AutoFamily, Each
from dubito.model.likelihoods.base import ForNumbers, Likelihood, in_words, of_target, terms
from dubito.model.likelihoods.beta import Beta
from dubito.model.likelihoods.clipped import Clipped
from dubito.model.likelihoods.counts import NegativeBinomial
from dubito.model.likelihoods.flexible import Flexible, FlexibleGamma, NormalMixture
from dubito.model.likelihoods.inflated import Inflated
from dubito.model.likelihoods.positive import GeneralizedGamma
from dubito.model.likelihoods.ranges import within
from dubito.model.likelihoods.rounded import Rounded
from dubito.model.likelihoods.wrappers import Wrapper
from dubito.model.units import Units
from dubito.preprocessing.families import scoring
from dubito.preprocessing.families.scoring import OPEN, Range, TargetSummary
from dubito.preprocessing.surrogate import Smoother

_MOST_ROWS, _LEAST_ROWS, _LEAST_MIXTURE_ROWS = 2000, 12, 100
_ROWS_A_SECOND, _RUSHED_ROWS = 100, 600
_MOST_TYPICAL_COUNT = 1000
_LOG_LINKED = GeneralizedGamma, NegativeBinomial, Beta
_TOP_ROWS, _TOP_PART = 3, 50
_UNSEEN_REACH = 30.0  # This is the reach where means may lie far above every value on record.
_TIE = 0.02  # Within so many nats per row, the earlier candidate wins.
_PLAINER = 0.9  # Below this ratio of unexplained variances, a log link need only be ahead.
_MIXTURE_TIE = 0.01  # The surrogate already charges a mixture about as much for its parameters.
# In nats per exact row, a mixture gains under 0.1 by skew, and 0.2 or more by several modes.
_MULTIMODAL_GAIN = 0.15


class Choice(NamedTuple):
    """The selected likelihood, and what the selection learned about the targets."""

    likelihood: Likelihood
    # The highest mean that the table shows, as a proportion of each target's largest value.
    reach: PerTarget = 1.0
    # True if some target seems to have several modes at the same inputs.
    is_multimodal: bool = False

    def units(self, y: Floats, weight: Floats, standardize: bool, trials: Any = 1.0) -> Units:
        """Return the targets' units, with the ceiling beyond which a log link turns linear."""
        units = self.likelihood.units(y / np.maximum(trials, 1), weight * trials, standardize)
        if np.isinf(units.ceiling).all():
            return units
        return units._replace(ceiling=units.ceiling + np.log(self.reach) / units.scale)


def choose(
    x: Floats,
    y: Floats,
    weight: Floats,
    ranges: Sequence[Range | None],
    noise: ForNumbers,
    fields: Mapping[str, Floats] = {},
    times: bool = False,
    moves: Sequence[str | None] = (),
    seconds: float = np.inf,
) -> Choice:
    """Select a likelihood for each target in `y`, (targets, rows), given its stated range.

    `noise` is the default family for an unbounded target. A target that `moves` through time by
    factors takes a log link, and none that moves has a soft bound. A fit that has few `seconds`
    selects on fewer rows.
    """
    fields, log_weights = dict(fields), ()
    if (logs := fields.pop(LOG_WEIGHT, None)) is not None:
        log_weights = tuple(np.quantile(logs, guess_levels()).round(2).tolist())
    most = int(np.clip(_ROWS_A_SECOND * seconds, _RUSHED_ROWS, _MOST_ROWS))

    @cache
    def smoother(rows: bytes) -> Smoother:  # Targets with the same rows share one.
        return Smoother(snap(x[np.frombuffer(rows, int)]))

    chosen, reach, is_multimodal = [], np.ones((len(y), 1)), False
    for index, (values, target_weight, stated) in enumerate(zip(y, weight, ranges, strict=True)):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(target_weight))
        given = {name: part[:, rows] for name, part in of_target(fields, index).items()}
        known, rows = values[rows], rows[:most]
        if np.ptp(known) == 0 and not fields:
            chosen.append(within(noise, *stated or OPEN))
            continue
        summary = TargetSummary.as_measured(known, stated, given, times)
        bounded = within(FlexibleGamma() if times else noise, *stated or OPEN)
        candidates = list(
            dict.fromkeys([*[bounded] * times, *_candidates(summary, known, noise, stated)])
        )
        candidates = [family for family in candidates if terms(fields) <= family.takes] or [bounded]
        # Right-censoring can hide a skew, so there a positive family wins a tie. Under left-
        # censoring it would squeeze the hidden rows towards the limit, so symmetric noise is safer.
        hides_low = BELOW in given.get("side", ()) and not times
        if "side" in fields and not hides_low:
            candidates.sort(key=lambda family: not _is_positive(family))
        move = moves[index] if moves else None
        if move == "factors":
            candidates = [
                family for family in candidates if isinstance(_unwrapped(family), _LOG_LINKED)
            ] or candidates
        if len(rows) >= _LEAST_ROWS and np.ptp(values[rows]) > 0:
            given = {name: part[:, :most] for name, part in given.items()}
            validation = _CrossValidation(
                summary, smoother(rows.tobytes()), values[rows], target_weight[rows], given
            )
            winner, gain = validation.run(candidates, is_timed=bool(moves))
            has_log_link = isinstance(_unwrapped(validation.highest), _LOG_LINKED) and not fields
            if has_log_link and _is_plainer_in_logs(smoother(rows.tobytes()), values[rows]):
                winner = (
                    winner if isinstance(_unwrapped(winner), _LOG_LINKED) else validation.highest
                )
            if hides_low and not stated and not _is_positive(validation.highest):
                summary = summary._replace(may_be_negative=True)
            is_multimodal |= gain > _MULTIMODAL_GAIN
            if known.min() >= 0:
                reach[index] = validation.highest_mean() / known.max()
        else:
            winner = candidates[0]
        if terms(fields) & {"censoring", "exposure"}:
            reach[index] = _UNSEEN_REACH
        automatic = replace(_as_automatic(winner, stated, summary), log_weights=log_weights)
        chosen.append(replace(automatic, soft=(None, None)) if move else automatic)
    return Choice(together(chosen), reach, is_multimodal)


def together(likelihoods: Sequence[ForNumbers]) -> ForNumbers:
    """Return one likelihood for all targets, given one for each."""
    return likelihoods[0] if len(set(likelihoods)) == 1 else Each(tuple(likelihoods))


def describe_families(
    likelihood: Likelihood, targets: Targets, ranges: Sequence[Range | None]
) -> list[str]:
    """Return a line for each numeric target that names its likelihood and gives its bounds."""
    lines = []
    families = likelihood.by_target(len(ranges)) if targets.classes is None else []
    for name, family, stated in zip(targets.names, families, ranges, strict=False):
        is_inferred = isinstance(family, AutoFamily) and not stated
        low, high = family.usual_range
        if is_inferred and high == 100 < family.support.high:
            notes.note(
                f"The target {name!r} looks like a percentage, so predictions seldom pass 100. To "
                "make that a hard bound, or to lift it, state the range (--range, target_range=)."
            )
        line = f"Likelihood for {name!r}: {family.text()}, for {family.words}"
        line += f",{ends}." if (ends := in_words(low, high)) else "."
        if is_inferred and ends:
            bound = "upper bound" if np.isinf(low) else "lower bound" if np.isinf(high) else "range"
            line += f" The {bound} was inferred; set it with --range or target_range."
        lines.append(line)
    return lines


def _is_positive(family: ForNumbers) -> bool:
    return family.words.startswith(GeneralizedGamma.words)


def _is_plainer_in_logs(smoother: Smoother, y: Floats) -> bool:
    """Return whether a smoother explains clearly more of log y than of y.

    The candidates' scores reflect only the noise, but effects that multiply are also easier to
    learn under a log link.
    """
    if y.min() <= 0:
        return False
    both = np.array([y, np.log(y)])
    plain, logged = np.mean((smoother.held_out(both) - both) ** 2, axis=1) / both.var(axis=1)
    return bool(logged < _PLAINER * plain)


def _unwrapped(family: ForNumbers) -> ForNumbers:
    return _unwrapped(family.family) if isinstance(family, Wrapper) else family


def _as_automatic(family: ForNumbers, stated: Range | None, summary: TargetSummary) -> AutoFamily:
    """Wrap the selected family. A bound that no row lies on becomes soft, unless it is built in."""
    soft: list[float | None] = [None, None]

    def freed(part: Any) -> Any:
        if isinstance(part, Inflated):
            return replace(part, family=freed(part.family))
        if not isinstance(part, Clipped | Rounded):
            return part
        ends, is_whole = [part.low, part.high], part.support.whole
        is_seen = summary.touched if is_whole else part.scored  # type: ignore[union-attr]
        for side in (side for side in (0, 1) if not is_seen[side]):
            soft[side], ends[side] = ends[side], None
        if isinstance(part, Rounded):
            return replace(part, low=ends[0], high=ends[1])
        low, high = (OPEN[side] if end is None else end for side, end in enumerate(ends))
        return within(part.family, low, high, is_seen)

    if stated is None:
        family = freed(family)
        soft[0] = None if summary.may_be_negative else soft[0]
        if summary.likely_percent and family.support.high == np.inf:
            soft[1] = 100.0
    low, high = (end if np.isfinite(end) else None for end in stated or OPEN)
    return AutoFamily(family, low, high, (soft[0], soft[1]))


def _candidates(
    summary: TargetSummary, y: Floats, noise: ForNumbers, stated: Range | None
) -> Iterator[ForNumbers]:
    """Yield the families that the target's values allow, the simplest first."""
    (low, high), piled = summary.ends, summary.piled
    masses = [end for end, has_mass in zip(summary.ends, piled, strict=True) if has_mass]
    on_ends = [
        end for end, is_touched in zip(summary.ends, summary.touched, strict=True) if is_touched
    ]
    may_start_at_zero = y.min() >= 0 and (stated is None or low >= 0)

    def inflated(family: ForNumbers, points: Sequence[float]) -> ForNumbers:
        points = [*points, *summary.spikes]
        return Inflated(family, points) if points else family

    by_value = summary.coarse and summary.ends != OPEN
    if not by_value:
        yield inflated(within(noise, low, high, piled), [])
        if masses:
            yield inflated(within(noise, low, high, piled), masses)
    if summary.whole and may_start_at_zero and np.median(y) <= _MOST_TYPICAL_COUNT:
        counts = within(NegativeBinomial(), low, high)
        yield inflated(counts, [])
        if masses:
            yield inflated(counts, masses)
    if by_value:
        rounded = within(Rounded(noise), low, high)
        yield rounded
        if masses:
            yield inflated(rounded, masses)
    if summary.coarse:
        return
    if np.isfinite(high - low) and not summary.may_be_percent:
        yield inflated(Beta(low=low, high=high), on_ends)
    if may_start_at_zero:
        positive = within(FlexibleGamma(), low, high, piled)
        yield inflated(positive, [0.0] * bool(y.min() == 0))
    if summary.may_be_percent:
        yield inflated(
            Beta(low=max(low, 0.0), high=100.0), on_ends + [100.0] * bool(y.max() == 100)
        )


class _CrossValidation:
    """The comparison of candidate families for one target, by their out-of-fold log densities."""

    def __init__(
        self,
        summary: TargetSummary,
        smoother: Smoother,
        y: Floats,
        weight: Floats,
        fields: Mapping[str, Floats],
    ) -> None:
        self.summary, self.y, self.weight, self.fields = summary, y, weight, fields
        # The proportion not censored.
        self.exact = float(np.mean(fields.get("side", EXACT) == EXACT))
        masses = [
            end for end, has_mass in zip(summary.ends, summary.piled, strict=True) if has_mass
        ]
        self.basis = scoring.features(
            smoother, y / np.ravel(fields.get("exposure", 1)), [*masses, *summary.spikes]
        )
        # Some candidates give a rare value on an end a mass, and some a density.
        rare = {*summary.ends, *[100.0] * summary.may_be_percent} - set(masses)
        self.counts = weight * (summary.coarse | ~np.isin(y, list(rare)))

    def run(self, candidates: list[ForNumbers], is_timed: bool) -> tuple[ForNumbers, float]:
        """Return the best family, and the nats per exact row that it gains by being a mixture.

        Counts in time get no mixture. A forecast moves the main outputs alone, and a mixture could
        explain the zeros by a component below 0, whose weight is not among them.
        """
        scores = {family: self._scores(family) for family in candidates}
        winner = unmixed = self._best(scores)
        self.highest = max(scores, key=lambda candidate: scores[candidate] @ self.counts)
        mixed = {family: self._mixed(family) for family in candidates}
        plain = [family for family in candidates if mixed[family] != family]
        is_timed_count = is_timed and isinstance(_unwrapped(winner), NegativeBinomial)
        if plain and not is_timed_count and len(self.y) >= _LEAST_MIXTURE_ROWS:
            family = mixed[self._best({family: scores[family] for family in plain})]
            scores[family] = self._scores(family)
            pair = {candidate: scores[candidate] for candidate in (self.highest, family)}
            is_ahead = (pair[family] - pair[self.highest]) @ self.counts > 0
            if is_ahead and self._best(pair, _MIXTURE_TIE) != family:  # Few folds handicap it.
                pair = {candidate: self._scores(candidate, closely=True) for candidate in pair}
            if self._best(pair, _MIXTURE_TIE) == family:
                winner = self.highest = family
        gain = np.average(scores[winner] - scores[unmixed], weights=self.counts)
        return winner, float(gain / (self.exact or 1))

    def highest_mean(self) -> float:
        """Return the mean positive target in the rows whose fitted locations are highest."""
        ranked = self.y[np.argsort(self.basis[:, 1])]
        return float(ranked[ranked > 0][-max(_TOP_ROWS, len(ranked) // _TOP_PART) :].mean())

    def _scores(self, family: ForNumbers, closely: bool = False) -> Floats:
        given = self.basis, self.y, self.weight, self.fields
        return scoring.Surrogate(AutoFamily(family), *given, closely).log_densities

    def _best(self, scores: dict[ForNumbers, Floats], tie: float = _TIE) -> ForNumbers:
        """Return the first family within `tie`, or a standard error, of the best.

        The tie shrinks with the proportion of exact rows, since a censored row tells little.
        """
        tie *= self.exact
        shares = self.counts / self.counts.sum()
        best = max(scores.values(), key=lambda logs: logs @ shares)

        def is_as_good(logs: Floats) -> bool:
            deficit = (best - logs) @ shares
            return bool(deficit <= max(tie, np.linalg.norm((best - logs - deficit) * shares)))

        return next(family for family, logs in scores.items() if is_as_good(logs))

    def _mixed(self, family: Any) -> Any:
        """Return the family with a normal mixture in place of the flexible normal."""
        if isinstance(family, Wrapper):
            return replace(family, family=self._mixed(family.family))
        if type(family) is not Flexible:
            return family
        # On a coarse grid, a mixture's density would grow a spike on each value.
        is_bare = self.summary.coarse and self.summary.ends == OPEN
        return Rounded(NormalMixture()) if is_bare else NormalMixture()
