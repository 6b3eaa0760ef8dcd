"""The likelihoods that a target's values allow, and the one among them that scores best."""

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
_LOGGED = GeneralizedGamma, NegativeBinomial, Beta
_TOP_ROWS, _TOP_PART = 3, 50
_UNSEEN_REACH = 30.0  # where means may lie far above every value on record
_TIE = 0.02  # nats per row, within which the earlier candidate wins
_PLAINER = 0.9  # the ratio of unexplained shares, below which a log link need only be ahead
_MIXTURE_TIE = 0.01  # the pilot already charges a mixture about as much for its parameters
_GAIN_OF_HUMPS = 0.15  # nats per exact row; a skew gives a mixture under 0.1, humps 0.2 or more


class Choice(NamedTuple):
    likelihood: Likelihood
    # The highest mean that the table shows, as a share of each target's largest value.
    reach: PerTarget = 1.0
    is_multimodal: bool = False  # some target seems to have several modes at the same inputs

    def units(self, y: Floats, weight: Floats, standardize: bool, trials: Any = 1.0) -> Units:
        """A log link turns straight from there on."""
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
    """For targets (targets, rows), each with its stated range. `noise` is the unbounded default.

    One that `moves` through time by factors takes a log link, and none that moves has a soft end.
    A fit that has few `seconds` chooses on fewer rows.
    """
    fields, log_weights = dict(fields), ()
    if (logs := fields.pop(LOG_WEIGHT, None)) is not None:
        log_weights = tuple(np.quantile(logs, guess_levels()).round(2).tolist())
    most = int(np.clip(_ROWS_A_SECOND * seconds, _RUSHED_ROWS, _MOST_ROWS))

    @cache
    def smoother(rows: bytes) -> Smoother:  # targets with the same gaps share one
        return Smoother(snap(x[np.frombuffer(rows, int)]))

    chosen, reach, is_multimodal = [], np.ones((len(y), 1)), False
    for index, (values, own, stated) in enumerate(zip(y, weight, ranges, strict=True)):
        rows = np.random.default_rng(0).permutation(np.flatnonzero(own))
        given = {name: part[:, rows] for name, part in of_target(fields, index).items()}
        known, rows = values[rows], rows[:most]
        if np.ptp(known) == 0 and not fields:
            chosen.append(within(noise, *stated or OPEN))
            continue
        survey = TargetSummary.as_measured(known, stated, given, times)
        walled = within(FlexibleGamma() if times else noise, *stated or OPEN)
        field = list(dict.fromkeys([*[walled] * times, *_candidates(survey, known, noise, stated)]))
        field = [family for family in field if terms(fields) <= family.takes] or [walled]
        # Upper limits can hide a skew, so there an amount wins a tie. Under lower ones that would
        # squeeze the hidden rows towards the limit, and symmetric noise is the safer guess.
        hides_low = BELOW in given.get("side", ()) and not times
        if "side" in fields and not hides_low:
            field.sort(key=lambda family: not _is_amount(family))
        move = moves[index] if moves else None
        if move == "factors":
            field = [own for own in field if isinstance(_core(own), _LOGGED)] or field
        if len(rows) >= _LEAST_ROWS and np.ptp(values[rows]) > 0:
            given = {name: part[:, :most] for name, part in given.items()}
            held = _Contest(survey, smoother(rows.tobytes()), values[rows], own[rows], given)
            winner, gain = held.run(field)
            is_logged = isinstance(_core(held.highest), _LOGGED) and not fields
            if is_logged and _is_plainer_in_logs(smoother(rows.tobytes()), values[rows]):
                winner = winner if isinstance(_core(winner), _LOGGED) else held.highest
            if hides_low and not stated and not _is_amount(held.highest):
                survey = survey._replace(may_be_negative=True)
            is_multimodal |= gain > _GAIN_OF_HUMPS
            if known.min() >= 0:
                reach[index] = held.highest_mean() / known.max()
        else:
            winner = field[0]
        if terms(fields) & {"censoring", "exposure"}:
            reach[index] = _UNSEEN_REACH
        found = replace(_guessed(winner, stated, survey), log_weights=log_weights)
        chosen.append(replace(found, soft=(None, None)) if move else found)
    return Choice(together(chosen), reach, is_multimodal)


def together(likelihoods: Sequence[ForNumbers]) -> ForNumbers:
    return likelihoods[0] if len(set(likelihoods)) == 1 else Each(tuple(likelihoods))


def describe_families(
    likelihood: Likelihood, targets: Targets, ranges: Sequence[Range | None]
) -> list[str]:
    """One line for each numeric target. It ends with the text that names its likelihood."""
    lines = []
    each = likelihood.by_target(len(ranges)) if targets.classes is None else []
    for name, own, stated in zip(targets.names, each, ranges, strict=False):
        is_guess = isinstance(own, AutoFamily) and not stated
        ends = in_words(*own.usual_range)
        ends = f",{ends}{' (a guess), see --range' * is_guess}" if ends else ""
        if is_guess and own.usual_range[1] == 100 < own.support.high:
            notes.note(
                f"The target {name!r} looks like a percentage, so predictions seldom pass 100. To "
                "make that a wall, or to lift it, state the range (--range, target_range=)."
            )
        lines.append(f"{name!r} is {own.words}{ends}: {own.text()}")
    return lines


def _is_amount(family: ForNumbers) -> bool:
    return family.words.startswith(GeneralizedGamma.words)


def _is_plainer_in_logs(smoother: Smoother, y: Floats) -> bool:
    """The contest sees only the noise. Effects that multiply are easier to learn under a log."""
    if y.min() <= 0:
        return False
    both = np.array([y, np.log(y)])
    plain, logged = np.mean((smoother.held_out(both) - both) ** 2, axis=1) / both.var(axis=1)
    return bool(logged < _PLAINER * plain)


def _core(family: ForNumbers) -> ForNumbers:
    return _core(family.family) if isinstance(family, Wrapper) else family


def _guessed(family: ForNumbers, stated: Range | None, survey: TargetSummary) -> AutoFamily:
    """An end that no rows lie on becomes soft, unless it is the family's own."""
    soft: list[float | None] = [None, None]

    def freed(own: Any) -> Any:
        if isinstance(own, Inflated):
            return replace(own, family=freed(own.family))
        if not isinstance(own, Clipped | Rounded):
            return own
        ends, is_whole = [own.low, own.high], own.support.whole
        is_seen = survey.touched if is_whole else own.scored  # type: ignore[union-attr]
        for side in (side for side in (0, 1) if not is_seen[side]):
            soft[side], ends[side] = ends[side], None
        if isinstance(own, Rounded):
            return replace(own, low=ends[0], high=ends[1])
        low, high = (OPEN[side] if end is None else end for side, end in enumerate(ends))
        return within(own.family, low, high, is_seen)

    if stated is None:
        family = freed(family)
        soft[0] = None if survey.may_be_negative else soft[0]
        if survey.likely_percent and family.support.high == np.inf:
            soft[1] = 100.0
    low, high = (end if np.isfinite(end) else None for end in stated or OPEN)
    return AutoFamily(family, low, high, (soft[0], soft[1]))


def _candidates(
    survey: TargetSummary, y: Floats, noise: ForNumbers, stated: Range | None
) -> Iterator[ForNumbers]:
    """The simplest first."""
    (low, high), piled = survey.ends, survey.piled
    piles = [end for end, is_piled in zip(survey.ends, piled, strict=True) if is_piled]
    on_ends = [end for end, own in zip(survey.ends, survey.touched, strict=True) if own]
    may_start_at_zero = y.min() >= 0 and (stated is None or low >= 0)

    def inflated(family: ForNumbers, points: Sequence[float]) -> ForNumbers:
        points = [*points, *survey.spikes]
        return Inflated(family, points) if points else family

    by_value = survey.coarse and survey.ends != OPEN
    if not by_value:
        yield inflated(within(noise, low, high, piled), [])
        if piles:
            yield inflated(within(noise, low, high, piled), piles)
    if survey.whole and may_start_at_zero and np.median(y) <= _MOST_TYPICAL_COUNT:
        counts = within(NegativeBinomial(), low, high)
        yield inflated(counts, [])
        if piles:
            yield inflated(counts, piles)
    if by_value:
        rounded = within(Rounded(noise), low, high)
        yield rounded
        if piles:
            yield inflated(rounded, piles)
    if survey.coarse:
        return
    if np.isfinite(high - low) and not survey.may_be_percent:
        yield inflated(Beta(low=low, high=high), on_ends)
    if may_start_at_zero:
        amounts = within(FlexibleGamma(), low, high, piled)
        yield inflated(amounts, [0.0] * bool(y.min() == 0))
    if survey.may_be_percent:
        yield inflated(
            Beta(low=max(low, 0.0), high=100.0), on_ends + [100.0] * bool(y.max() == 100)
        )


class _Contest:
    def __init__(
        self,
        survey: TargetSummary,
        smoother: Smoother,
        y: Floats,
        weight: Floats,
        fields: Mapping[str, Floats],
    ) -> None:
        self.survey, self.y, self.weight, self.fields = survey, y, weight, fields
        self.exact = float(np.mean(fields.get("side", EXACT) == EXACT))  # a share of the rows
        piles = [end for end, is_piled in zip(survey.ends, survey.piled, strict=True) if is_piled]
        self.basis = scoring.features(
            smoother, y / np.ravel(fields.get("exposure", 1)), [*piles, *survey.spikes]
        )
        # Some candidates give a rare value on an end a mass, and some a density.
        rare = {*survey.ends, *[100.0] * survey.may_be_percent} - set(piles)
        self.counts = weight * (survey.coarse | ~np.isin(y, list(rare)))

    def run(self, field: list[ForNumbers]) -> tuple[ForNumbers, float]:
        """The winner, and the nats per exact row that it gains by being a mixture."""
        scores = {family: self._scores(family) for family in field}
        winner = unmixed = self._best(scores)
        self.highest = max(scores, key=lambda own: scores[own] @ self.counts)
        mixed = {family: self._mixed(family) for family in field}
        plain = [family for family in field if mixed[family] != family]
        if plain and len(self.y) >= _LEAST_MIXTURE_ROWS:
            family = mixed[self._best({family: scores[family] for family in plain})]
            scores[family] = self._scores(family)
            pair = {own: scores[own] for own in (self.highest, family)}
            is_ahead = (pair[family] - pair[self.highest]) @ self.counts > 0
            if is_ahead and self._best(pair, _MIXTURE_TIE) != family:  # few folds hold it back
                pair = {own: self._scores(own, closely=True) for own in pair}
            if self._best(pair, _MIXTURE_TIE) == family:
                winner = self.highest = family
        gain = np.average(scores[winner] - scores[unmixed], weights=self.counts)
        return winner, float(gain / (self.exact or 1))

    def highest_mean(self) -> float:
        """Of the positive targets in the rows whose pilot levels are highest."""
        ranked = self.y[np.argsort(self.basis[:, 1])]
        return float(ranked[ranked > 0][-max(_TOP_ROWS, len(ranked) // _TOP_PART) :].mean())

    def _scores(self, family: ForNumbers, closely: bool = False) -> Floats:
        given = self.basis, self.y, self.weight, self.fields
        return scoring.Surrogate(AutoFamily(family), *given, closely).log_densities

    def _best(self, scores: dict[ForNumbers, Floats], tie: float = _TIE) -> ForNumbers:
        """The first within a tie, or a standard error, of the best. A censored row tells little."""
        tie *= self.exact
        shares = self.counts / self.counts.sum()
        best = max(scores.values(), key=lambda own: own @ shares)

        def is_as_good(own: Floats) -> bool:
            gap = (best - own) @ shares
            return bool(gap <= max(tie, np.linalg.norm((best - own - gap) * shares)))

        return next(family for family, own in scores.items() if is_as_good(own))

    def _mixed(self, family: Any) -> Any:
        """The same, with the mixture in place of the flexible normal."""
        if isinstance(family, Wrapper):
            return replace(family, family=self._mixed(family.family))
        if type(family) is not Flexible:
            return family
        # On a coarse grid, a mixture's density would grow a spike on each value.
        is_bare = self.survey.coarse and self.survey.ends == OPEN
        return Rounded(NormalMixture()) if is_bare else NormalMixture()
