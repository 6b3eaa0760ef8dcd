"""Summaries of a fit's scores on held-out rows, and of its forecasts from earlier times."""

from dataclasses import dataclass, replace
from typing import Any

from dubito.common import checks

LEVEL = 0.9
LEVELS = (0.5, 0.8, LEVEL, 0.95, 0.99)


@dataclass(frozen=True)
class ForecastCheck:
    """The coverage of 90% intervals in rolling-origin forecasts of the training rows.

    It is `diagnostics_.ahead` of a model whose rows have a time.

    Attributes
    ----------
    origins : int
        The number of earlier times from which forecasts were made.
    steps : tuple of float
        The forecast horizons, in time steps.
    coverage : tuple of float
        The coverage at each horizon, before recalibration.
    repaired : tuple of float
        The coverage at each horizon, after the intervals' widths were recalibrated.

    Examples
    --------
    >>> from dubito.diagnostics.held_out import ForecastCheck
    >>> print(ForecastCheck(origins=5, steps=(1, 7), coverage=(0.9, 0.8), repaired=(0.9, 0.9)))
    From 5 earlier times, 90% intervals for 1, 7 steps ahead cover 90%, 80%; as adjusted, 90%, 90%.
    """

    origins: int
    steps: tuple[float, ...]
    coverage: tuple[float, ...]
    repaired: tuple[float, ...]

    def __str__(self) -> str:
        shown = sorted({0, len(self.steps) // 2, len(self.steps) - 1})
        steps, before, after = (
            ", ".join(format(values[k], form) for k in shown)
            for values, form in (
                (self.steps, ",.0f"),
                (self.coverage, ".0%"),
                (self.repaired, ".0%"),
            )
        )
        return (
            f"From {checks.counted(self.origins, 'earlier time')}, 90% intervals for {steps} steps "
            f"ahead cover {before}" + f"; as adjusted, {after}" * (before != after) + "."
        )


@dataclass(frozen=True)
class HeldOutSummary:
    """A fit's scores on rows that were held out of it, and any recalibration that followed.

    It is `diagnostics_.held_out` of a fitted model.

    Attributes
    ----------
    rows : int
        The number of rows that were scored.
    loss : float
        The RMSE for numbers, or the log loss for classes, before recalibration.
    baseline : float
        The same loss for ridge or logistic regression on the same features.
    coverage : float or None
        The coverage of 90% intervals before recalibration. It is None for classes.
    repair : float
        The factor by which the noise was then widened, or the logits divided; 1 if neither.
    repaired : float or None
        The coverage, or the log loss for classes, after recalibration or tempering.
    groups : str or None
        The column whose groups were held out whole.
    targets : dict of str to HeldOutSummary, or None
        The summary of each of several targets, which the other figures then pool.
    power : float
        The power of the likelihood. It is below 1 if the fit was repeated with tempering.
    coverages : dict of float to float, or None
        The coverage of central intervals by their level, after recalibration.
    crps : float or None
        The mean continuous ranked probability score, after recalibration.
    actual, expected : float or None
        The mean of the held-out targets, and the mean of their predictions.
    regions : str or None
        A description of how clusters or locations were held out together.

    Examples
    --------
    >>> from dubito.diagnostics.held_out import HeldOutSummary
    >>> HeldOutSummary(rows=200, loss=1.5, baseline=2.25, coverage=0.91).error
    'RMSE 1.5 (a linear model: 2.25)'
    """

    rows: int
    loss: float
    baseline: float
    coverage: float | None
    repair: float = 1.0
    repaired: float | None = None
    groups: str | None = None
    targets: dict[str, "HeldOutSummary"] | None = None
    power: float = 1.0
    coverages: dict[float, float] | None = None
    crps: float | None = None
    actual: float | None = None
    expected: float | None = None
    regions: str | None = None

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "HeldOutSummary":
        """Return the summary that a model file stores."""
        each = record["targets"] and {k: cls.from_json(v) for k, v in record["targets"].items()}
        by_level = {float(k): covered for k, covered in (record.get("coverages") or {}).items()}
        return replace(cls(**record), targets=each, coverages=by_level or None)

    def tempered(self, power: float, last: "HeldOutSummary") -> "HeldOutSummary":
        """Return the tempered refit's summary `last`, with this fit's loss and coverage."""
        after = last.repaired or (last.loss if last.coverage is None else last.coverage)
        each = self.targets and {
            k: summary.tempered(power, (last.targets or {}).get(k, summary))
            for k, summary in self.targets.items()
        }
        last = replace(last, loss=self.loss, coverage=self.coverage)
        return replace(last, power=power, repaired=after, targets=each)

    @property
    def by_target(self) -> dict[str, "HeldOutSummary"]:
        """Each target's summary, keyed by a phrase such as " of 'y'", or by "" if there is one."""
        return {f" of {name!r}": summary for name, summary in (self.targets or {}).items()} or {
            "": self
        }

    @property
    def where(self) -> str:
        """A phrase that says which rows were held out."""
        whole = f", in whole groups of {self.groups!r}," * bool(self.groups)
        whole += f", {self.regions}," * bool(self.regions)
        return f"On {checks.counted(self.rows, 'row')}{whole} held out of the fit"

    @property
    def error(self) -> str:
        """A phrase that gives the loss and the baseline's."""
        kind = "log loss" if self.coverage is None else "RMSE"
        return f"{kind} {self.loss:.4g} (a linear model: {self.baseline:.4g})"

    @property
    def remedy(self) -> str:
        """A sentence on the recalibration or tempering, or "" if there was none."""
        if self.repaired is None:
            return ""
        change = (
            "the logits were divided by" if self.coverage is None else "the noise was widened by"
        )
        steps = [f"the fit was made again with each row counting for {self.power:.2g}"] * (
            self.power < 1
        )
        done = " and ".join(steps + [f"{change} a factor of {self.repair:.2f}"] * (self.repair > 1))
        if self.coverage is None:
            return f"That is overconfident, so {done}. The log loss is now {self.repaired:.4g}."
        return f"That is too few, so {done}. They now cover {self.repaired:.0%}."

    @property
    def distribution(self) -> str:
        """A sentence on how well the whole predictive distribution did, where that was scored."""
        if not self.coverages:
            return ""
        levels = ", ".join(f"{level:.0%}" for level in self.coverages)
        covered = ", ".join(f"{share:.0%}" for share in self.coverages.values())
        return (
            f"Intervals of {levels} cover {covered}. The CRPS is {self.crps:.4g}, and the mean is "
            f"{self.actual:.4g} where {self.expected:.4g} was expected."
        )

    def sentences(self) -> list[str]:
        """Return the summary as a list of sentences."""
        lines = []
        for name, summary in self.by_target.items():
            covered = (
                "" if summary.coverage is None else f"; 90% intervals cover {summary.coverage:.0%}"
            )
            lines += [
                f"{summary.where}{name and ',' + name}: {summary.error}{covered}.",
                summary.remedy,
            ]
            lines.append(summary.distribution)
        return list(filter(None, lines))
