"""The report's opening: how accurate, whether the uncertainty holds, whether sampling worked."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dubito.core.diagnostics.unseen import Unseen
from dubito.core.fitted.fitted import Fitted
from dubito.report.review import Review
from dubito.report.scores import is_amount
from dubito.report.survival import concordance

_LEAST_COVERAGE, _MOST_LOSS = 0.82, 1.15  # of the fit's own check; the loss over the baseline's
_FEW_ROWS, _FEW_OF_A_CLASS = 20, 5


class Verdict(NamedTuple):
    good: bool
    headline: str
    detail: str


def verdicts(review: Review) -> list[Verdict]:
    if review.classes:
        found = [_class_accuracy(review), *_missed(review), _probabilities(review)]
    else:
        targets = np.flatnonzero(~np.isnan(review.y).all(axis=1))
        found = [check(review, int(t)) for t in targets for check in (_accuracy, _intervals)]
    diagnostics = review.fitted.diagnostics
    if unseen := diagnostics.held_out:
        own = [_unseen(*each) for each in unseen.by_target.items()]
        kept = (
            list(_missed(review))
            if review.classes
            else [
                _ordering(review, int(t))
                for t in np.flatnonzero(review.bounds.censored.any(axis=1))
            ]
        )
        # Leave-one-out can flatter, so on training rows the fit's own check alone has a say.
        found = [*own, *kept] if review.in_training else found + own
    return found + of_the_fit(review.fitted)


def of_the_fit(fitted: Fitted) -> list[Verdict]:
    found, diagnostics = [], fitted.diagnostics
    if ahead := diagnostics.ahead:
        holds = np.mean(ahead.repaired) > _LEAST_COVERAGE
        headline = f"Forecasts' intervals {'held' if holds else 'were too narrow'} in the past."
        found.append(Verdict(bool(holds), headline, str(ahead)))
    if diagnostics.misfits:
        found.append(
            Verdict(False, "The model does not suit the data.", " ".join(diagnostics.misfits))
        )
    if failures := [text for text in diagnostics.warnings if text not in diagnostics.misfits]:
        return [*found, Verdict(False, "Sampling did not work.", " ".join(failures))]
    return [
        *found,
        Verdict(True, "Sampling worked.", "Another run would give about the same predictions."),
    ]


def _unseen(name: str, own: Unseen) -> Verdict:
    headline = f"{own.where}{name and ',' + name}: {own.error}."
    detail = "" if own.coverage is None else f"The 90% intervals held {own.coverage:.0%} of them. "
    detail += own.remedy or "A fit to all rows tends to do a little better."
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
    what = (
        "calibration and the surprises"
        if review.fitted.diagnostics.held_out
        else "verdict and the calibration"
    )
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
    y = review.y[target]
    if review.bounds.censored[target].any():
        return _ordering(review, target)
    error, spread = (
        float(np.sqrt(np.nanmean((review.held_out.mean[target] - y) ** 2))),
        float(np.nanstd(y)),
    )
    explained = 1 - (error / spread) ** 2 if spread else 0.0
    typical = float(np.nanmedian(np.abs(review.held_out.mean[target] - y)))
    detail = f"That is the median error. The RMSE is {number(error)}, and always guessing the mean "
    detail += f"would give {number(spread)}."
    if explained > 0.02:
        detail += f" The model explains {min(explained, 0.999):.1%} of the variance."
    else:
        detail += " The model does no better, so these inputs tell little."
    if is_amount(review.fitted, target):
        actual, expected = (
            np.nan_to_num(own) @ review.weight[target] for own in (y, review.held_out.mean[target])
        )
        detail += f" The actual total is {actual / expected:.3f} times the expected one."
    headline = f"Predictions of {review.targets[target]} typically miss by {number(typical)}."
    return Verdict(explained > 0.02, headline, detail)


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
    level, found = review.level, review.coverage(target)
    rows = int(np.sum(~np.isnan(review.y[target])))
    slack = 2 * np.sqrt(level * (1 - level) / rows) + 0.015
    detail = (
        f"The {level * 100:g}% intervals of {review.targets[target]} hold {found:.0%} of the "
        "observed values."
    )
    if rows < _FEW_ROWS:
        return Verdict(False, "There are too few rows to check the intervals.", detail)
    if found < level - slack:
        remedy = "Check that these rows resemble the training rows, or calibrate on held-out ones."
        return Verdict(False, "The intervals are too narrow.", f"{detail} {remedy}")
    if found > level + slack:
        return Verdict(True, "The intervals hold, and are wider than they need be.", detail)
    return Verdict(True, "The intervals hold.", detail)


def _class_accuracy(review: Review) -> Verdict:
    accuracy = np.mean(review.held_out.mean.argmax(axis=0) == review.y[0])
    commonest = np.bincount(review.y[0].astype(int)).max() / review.y.shape[1]
    return Verdict(
        bool(accuracy > commonest),
        f"The model gets {review.targets[0]} right in {accuracy:.0%} of the rows.",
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
    confidence = review.held_out.mean.max(axis=0)
    right = review.held_out.mean.argmax(axis=0) == review.y[0]
    slack = 2 * np.sqrt(np.sum(confidence * (1 - confidence))) / len(right) + 0.015
    detail = (
        f"On average it is {confidence.mean():.0%} sure of its choice, "
        f"and right in {right.mean():.0%}."
    )
    if len(right) < _FEW_ROWS:
        return Verdict(False, "There are too few rows to check the probabilities.", detail)
    if confidence.mean() > right.mean() + slack:
        return Verdict(False, "The probabilities are overconfident.", detail)
    cautious = confidence.mean() < right.mean() - slack
    return Verdict(True, f"The probabilities hold{', and are cautious' * bool(cautious)}.", detail)
