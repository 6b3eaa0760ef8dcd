"""The verdicts that open the report: on accuracy, on calibration and on convergence."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dubito.diagnostics.held_out import LEVELS, HeldOutSummary
from dubito.prediction.fitted import Fitted
from dubito.report.review import Review
from dubito.report.scores import concordance

# The fit's held-out check passes above this coverage, and below this ratio to the baseline's loss.
_LEAST_COVERAGE, _MOST_LOSS = 0.82, 1.15
_FEW_ROWS, _FEW_OF_A_CLASS = 20, 5


class Verdict(NamedTuple):
    """A verdict is one finding. The report marks it as a warning unless it is `good`."""

    good: bool
    headline: str
    detail: str


def verdicts(review: Review) -> list[Verdict]:
    """Return the verdicts on a table whose targets are known, followed by those on the fit."""
    if review.classes:
        errors = [_class_accuracy(review)]
        findings = [*errors, *_missed(review), _probabilities(review)]
    else:
        targets = np.flatnonzero(~np.isnan(review.y).all(axis=1)).tolist()
        errors = [_accuracy(review, t) for t in targets]
        findings = [*errors, *(_intervals(review, t) for t in targets)]
    if review.in_training and (held_out := review.fitted.diagnostics.held_out):
        # Leave-one-out can flatter, so on training rows it counts only where it finds a fault.
        censored = np.flatnonzero(review.bounds.censored.any(axis=1))
        findings = [
            *(_held_out_verdict(*each) for each in held_out.by_target.items()),
            *(_concordance_verdict(review, int(t)) for t in censored),
            *(verdict for verdict in findings if not verdict.good and verdict not in errors),
        ]
    return findings + fit_verdicts(review.fitted)


def fit_verdicts(fitted: Fitted) -> list[Verdict]:
    """Return the verdicts that the fit's diagnostics give, whatever the table."""
    findings, diagnostics = [], fitted.diagnostics
    if ahead := diagnostics.ahead:
        holds = np.mean(ahead.repaired) > _LEAST_COVERAGE
        headline = f"Forecasts' intervals {'held' if holds else 'were too narrow'} in the past."
        findings.append(Verdict(bool(holds), headline, str(ahead)))
    if diagnostics.misfits:
        detail = " ".join(diagnostics.misfits)
        findings.append(Verdict(False, "The model does not suit the data.", detail))
    if failures := [text for text in diagnostics.warnings if text not in diagnostics.misfits]:
        return [*findings, Verdict(False, "Sampling did not work.", " ".join(failures))]
    detail = "Another run would give about the same predictions."
    return [*findings, Verdict(True, "Sampling worked.", detail)]


def _held_out_verdict(name: str, summary: HeldOutSummary) -> Verdict:
    """Return the verdict on the rows that the fit held out."""
    headline = f"{summary.where}{name and ',' + name}: {summary.error}."
    covered = (
        ""
        if summary.coverage is None
        else f"The 90% intervals held {summary.coverage:.0%} of them."
    )
    remedy = summary.remedy or "A fit to all rows tends to do a little better."
    detail = " ".join(filter(None, [summary.distribution or covered, remedy]))
    covers = (
        summary.coverage is None
        or summary.repaired is not None
        or summary.coverage > _LEAST_COVERAGE
    )
    return Verdict(covers and summary.loss < _MOST_LOSS * summary.baseline, headline, detail)


def provenance(review: Review) -> str:
    """Return sentences that say which rows the report rests on, and how they were scored."""
    rows = len(review.positions)
    text = f"This report rests on {rows:,} rows"
    text += f", sampled from {review.table_rows:,}." if rows < review.table_rows else "."
    if not review.in_training:
        return (
            f"{text} They are not the table that was used in training, so they are scored as new "
            "rows. If some of them were in training, the figures are too good."
        )
    is_checked = review.fitted.diagnostics.held_out
    what = "calibration and the surprises" if is_checked else "verdict and the calibration"
    text += (
        f" These rows were used in training, so the {what} are leave-one-out "
        "estimates of how the model would do without each row."
    )
    if (share := review.held_out.unreliable.mean()) > 0.05:
        text += (
            f" That estimate is unreliable for {share:.0%} of the rows, and then optimistic: "
            "confirm it on new rows, or with dubito cv."
        )
    return text


def number(value: float, like: float | None = None) -> str:
    """Format a value to three significant digits of `like`, with no exponent at usual sizes."""
    size = abs(value if like is None else like)
    if not 1e-4 < size < 1e9:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(size))))}f}"


def _accuracy(review: Review, target: int) -> Verdict:
    if review.bounds.censored[target].any():
        return _concordance_verdict(review, target)
    y, predicted = np.nan_to_num(review.y[target]), review.held_out.mean[target]
    mean = partial(np.average, weights=review.weight[target])
    error, spread = (float(mean((values - y) ** 2) ** 0.5) for values in (predicted, mean(y)))
    explained = 1 - (error / spread) ** 2 if spread else 0.0
    if explained > 0.02:
        detail = f"The model explains {min(explained, 0.999):.1%} of the variance."
    else:
        detail = "That is no better than guessing the mean, so these inputs tell little."
    actual, expected = (
        number(mean(values), max(abs(mean(y)), spread)) for values in (y, predicted)
    )
    detail += f" The mean is {actual}, where {expected} was expected."
    headline = f"{_rows(review)}, {review.targets[target]} has an RMSE of {number(error)}."
    return Verdict(explained > 0.02, headline, detail)


def _rows(review: Review) -> str:
    kind = "training rows, each left out in turn" if review.in_training else "new rows"
    return f"On these {len(review.positions):,} {kind}"


def _concordance_verdict(review: Review, target: int) -> Verdict:
    low, high, weight = review.ends(target)
    share = concordance(low, high, weight, review.held_out.mean[target, review.weight[target] > 0])
    return Verdict(
        share > 0.55,
        f"The model ranks {share:.0%} of pairs of rows rightly by {review.targets[target]}.",
        f"Guessing would get 50%. {np.mean(low < high):.0%} of the rows are censored, so only "
        "pairs whose order is known count (concordance).",
    )


def _intervals(review: Review, target: int) -> Verdict:
    """Judge the intervals, which hold only if the whole calibration curve is within its band."""
    curve, name = review.calibration(target), review.targets[target]
    shown = np.isin(curve.stated, [*LEVELS, review.level])
    shown[np.abs(curve.excess).argmax()] |= np.abs(curve.excess).max() > 1
    levels = ", ".join(f"{level * 100:g}%" for level in curve.stated[shown])
    coverages = ", ".join(f"{share:.0%}" for share in curve.observed[shown])
    detail = f"Intervals of {levels} cover {coverages} of the observed values of {name}."
    if not (review.in_training or review.bounds.censored[target].any()):
        detail += f" The CRPS is {number(review.crps(target))}."
    if np.sum(~np.isnan(review.y[target])) < _FEW_ROWS:
        return Verdict(False, "There are too few rows to check the intervals.", detail)
    if curve.excess.min() < -1:
        remedy = "Check that these rows resemble the training rows, or calibrate on held-out ones."
        return Verdict(False, "The intervals are too narrow.", f"{detail} {remedy}")
    if curve.excess.max() > 1:
        return Verdict(False, "The intervals are wider than their levels call for.", detail)
    return Verdict(True, "The intervals hold.", detail)


def _class_accuracy(review: Review) -> Verdict:
    shares = review.weight[0] / review.weight.sum()
    accuracy = shares @ (review.held_out.mean.argmax(axis=0) == review.y[0])
    commonest = np.bincount(review.y[0].astype(int), shares).max()
    return Verdict(
        bool(accuracy > commonest),
        f"{_rows(review)}, the model gets {review.targets[0]} right in {accuracy:.0%}.",
        f"Always guessing the commonest class would get {commonest:.0%}.",
    )


def _missed(review: Review) -> Iterator[Verdict]:
    """Yield a warning for the class with the lowest recall, if that is below a half."""
    y, probabilities = review.y[0].astype(int), review.held_out.mean
    rows, missed = np.bincount(y), np.bincount(y, probabilities.argmax(axis=0) != y).astype(int)
    worst = int(np.argmax(missed / np.maximum(rows, 1) * (rows >= _FEW_OF_A_CLASS)))
    if rows[worst] >= _FEW_OF_A_CLASS and missed[worst] > rows[worst] / 2:
        name = review.classes[worst]
        yield Verdict(
            False,
            f"It misses {missed[worst]:,} of the {rows[worst]:,} rows of the class {name}.",
            "The most probable class is seldom a rare one. If such a miss costs more than a false "
            f"alarm, say how many times as much: dubito predict --cost {name}=10, or decide().",
        )


def _probabilities(review: Review) -> Verdict:
    """Judge the probabilities, which hold only if the calibration curve is within its band."""
    curve = review.calibration(0)
    worst = np.abs(curve.excess).argmax()
    stated, observed = curve.stated[worst], curve.observed[worst]
    detail = f"Where they are farthest off, a chance of {stated:.0%} came true in {observed:.0%}."
    if curve.rows.sum() < _FEW_ROWS:
        return Verdict(False, "There are too few rows to check the probabilities.", detail)
    if abs(curve.excess[worst]) <= 1:
        return Verdict(True, "The probabilities hold.", detail)
    is_over = (stated > observed) == (stated > 1 / len(review.classes))
    headline = f"The probabilities are {'over' if is_over else 'under'}confident."
    return Verdict(False, headline, detail)
