"""The report's opening: how accurate, whether the uncertainty holds, whether sampling worked."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from dubito.diagnostics.held_out import LEVELS, HeldOutSummary
from dubito.prediction.fitted import Fitted
from dubito.report.review import Review
from dubito.report.scores import concordance

_LEAST_COVERAGE, _MOST_LOSS = 0.82, 1.15  # of the fit's own check; the loss over the baseline's
_FEW_ROWS, _FEW_OF_A_CLASS = 20, 5


class Verdict(NamedTuple):
    good: bool
    headline: str
    detail: str


def verdicts(review: Review) -> list[Verdict]:
    if review.classes:
        errors = [_class_accuracy(review)]
        found = [*errors, *_missed(review), _probabilities(review)]
    else:
        targets = np.flatnonzero(~np.isnan(review.y).all(axis=1)).tolist()
        errors = [_accuracy(review, t) for t in targets]
        found = [*errors, *(_intervals(review, t) for t in targets)]
    if review.in_training and (unseen := review.fitted.diagnostics.held_out):
        # Leave-one-out can flatter, so on training rows it has a say only where it finds a fault.
        censored = np.flatnonzero(review.bounds.censored.any(axis=1))
        found = [
            *(_unseen(*each) for each in unseen.by_target.items()),
            *(_ordering(review, int(t)) for t in censored),
            *(own for own in found if not own.good and own not in errors),
        ]
    return found + of_the_fit(review.fitted)


def of_the_fit(fitted: Fitted) -> list[Verdict]:
    found, diagnostics = [], fitted.diagnostics
    if ahead := diagnostics.ahead:
        holds = np.mean(ahead.repaired) > _LEAST_COVERAGE
        headline = f"Forecasts' intervals {'held' if holds else 'were too narrow'} in the past."
        found.append(Verdict(bool(holds), headline, str(ahead)))
    if diagnostics.misfits:
        detail = " ".join(diagnostics.misfits)
        found.append(Verdict(False, "The model does not suit the data.", detail))
    if failures := [text for text in diagnostics.warnings if text not in diagnostics.misfits]:
        return [*found, Verdict(False, "Sampling did not work.", " ".join(failures))]
    detail = "Another run would give about the same predictions."
    return [*found, Verdict(True, "Sampling worked.", detail)]


def _unseen(name: str, own: HeldOutSummary) -> Verdict:
    headline = f"{own.where}{name and ',' + name}: {own.error}."
    covered = "" if own.coverage is None else f"The 90% intervals held {own.coverage:.0%} of them."
    remedy = own.remedy or "A fit to all rows tends to do a little better."
    detail = " ".join(filter(None, [own.distribution or covered, remedy]))
    covers = own.coverage is None or own.repaired is not None or own.coverage > _LEAST_COVERAGE
    return Verdict(covers and own.loss < _MOST_LOSS * own.baseline, headline, detail)


def provenance(review: Review) -> str:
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
            f" That estimate is unreliable for {share:.0%} of the rows, and then too kind: "
            "confirm it on new rows, or with dubito cv."
        )
    return text


def number(value: float, like: float | None = None) -> str:
    """Three significant digits of `like`, without an exponent in everyday ranges."""
    size = abs(value if like is None else like)
    if not 1e-4 < size < 1e9:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - int(np.floor(np.log10(size))))}f}"


def _accuracy(review: Review, target: int) -> Verdict:
    if review.bounds.censored[target].any():
        return _ordering(review, target)
    y, predicted = np.nan_to_num(review.y[target]), review.held_out.mean[target]
    mean = partial(np.average, weights=review.weight[target])
    error, spread = (float(mean((own - y) ** 2) ** 0.5) for own in (predicted, mean(y)))
    explained = 1 - (error / spread) ** 2 if spread else 0.0
    if explained > 0.02:
        detail = f"The model explains {min(explained, 0.999):.1%} of the variance."
    else:
        detail = "That is no better than guessing the mean, so these inputs tell little."
    actual, expected = (number(mean(own), max(abs(mean(y)), spread)) for own in (y, predicted))
    detail += f" The mean is {actual}, where {expected} was expected."
    headline = f"{_rows(review)}, {review.targets[target]} has an RMSE of {number(error)}."
    return Verdict(explained > 0.02, headline, detail)


def _rows(review: Review) -> str:
    kind = "training rows, each left out in turn" if review.in_training else "new rows"
    return f"On these {len(review.positions):,} {kind}"


def _ordering(review: Review, target: int) -> Verdict:
    low, high, weight = review.ends(target)
    found = concordance(low, high, weight, review.held_out.mean[target, review.weight[target] > 0])
    return Verdict(
        found > 0.55,
        f"The model ranks {found:.0%} of pairs of rows rightly by {review.targets[target]}.",
        f"Guessing would get 50%. {np.mean(low < high):.0%} of the rows are censored, so only "
        "pairs whose order is known count (concordance).",
    )


def _intervals(review: Review, target: int) -> Verdict:
    """They hold only if the whole calibration curve lies within its band."""
    curve, name = review.calibration(target), review.targets[target]
    shown = np.isin(curve.stated, [*LEVELS, review.level])
    shown[np.abs(curve.excess).argmax()] |= np.abs(curve.excess).max() > 1
    levels = ", ".join(f"{level * 100:g}%" for level in curve.stated[shown])
    found = ", ".join(f"{share:.0%}" for share in curve.found[shown])
    detail = f"Intervals of {levels} cover {found} of the observed values of {name}."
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
    """The class whose rows are most often taken for another, if that is most of them."""
    y, chances = review.y[0].astype(int), review.held_out.mean
    rows, missed = np.bincount(y), np.bincount(y, chances.argmax(axis=0) != y).astype(int)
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
    """They hold only if the whole calibration curve lies within its band."""
    curve = review.calibration(0)
    worst = np.abs(curve.excess).argmax()
    stated, found = curve.stated[worst], curve.found[worst]
    detail = f"Where they are farthest off, a chance of {stated:.0%} came true in {found:.0%}."
    if curve.rows.sum() < _FEW_ROWS:
        return Verdict(False, "There are too few rows to check the probabilities.", detail)
    if abs(curve.excess[worst]) <= 1:
        return Verdict(True, "The probabilities hold.", detail)
    is_bold = (stated > found) == (stated > 1 / len(review.classes))
    headline = f"The probabilities are {'over' if is_bold else 'under'}confident."
    return Verdict(False, headline, detail)
