"""How a fit did on rows that it had not seen."""

from dataclasses import dataclass, replace
from typing import Any

from dubito.common import checks

LEVEL = 0.9
LEVELS = (0.5, 0.8, LEVEL, 0.95, 0.99)


@dataclass(frozen=True)
class ForecastCheck:
    """The coverage of 90% intervals, in forecasts from earlier times of the training rows."""

    origins: int
    steps: tuple[float, ...]  # horizons
    coverage: tuple[float, ...]
    repaired: tuple[float, ...]  # once the width at each horizon was set to suit

    def __str__(self) -> str:
        shown = sorted({0, len(self.steps) // 2, len(self.steps) - 1})
        steps, before, after = (
            ", ".join(format(own[k], form) for k in shown)
            for own, form in ((self.steps, ",.0f"), (self.coverage, ".0%"), (self.repaired, ".0%"))
        )
        return (
            f"From {checks.counted(self.origins, 'earlier time')}, 90% intervals for {steps} steps "
            f"ahead cover {before}" + f"; as adjusted, {after}" * (before != after) + "."
        )


@dataclass(frozen=True)
class HeldOutSummary:
    """Scores on held-out rows. `loss` and `coverage` are those before any repair."""

    rows: int
    loss: float  # RMSE, or log loss
    baseline: float  # the same for ridge or logistic regression
    coverage: float | None  # of 90% intervals; None for classes
    repair: float = 1.0  # the factor by which the noise was then widened, or the logits shrunk
    repaired: float | None = None  # the coverage, or the log loss, after that
    groups: str | None = None  # the column whose groups were held out whole
    targets: dict[str, "HeldOutSummary"] | None = (
        None  # each of several, which the figures above pool
    )
    power: float = 1.0  # of the likelihood, if the fit was made again with less weight on each row
    coverages: dict[float, float] | None = None  # by the intervals' level
    crps: float | None = None
    actual: float | None = None  # the mean of the targets
    expected: float | None = None  # the mean of their predictions
    regions: str | None = None  # how clusters or places were held out together, in words

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "HeldOutSummary":
        each = record["targets"] and {k: cls.from_json(v) for k, v in record["targets"].items()}
        by_level = {float(k): own for k, own in (record.get("coverages") or {}).items()}
        return replace(cls(**record), targets=each, coverages=by_level or None)

    def tempered(self, power: float, last: "HeldOutSummary") -> "HeldOutSummary":
        """With the outcome of the fit that was made again."""
        after = last.repaired or (last.loss if last.coverage is None else last.coverage)
        each = self.targets and {
            k: own.tempered(power, (last.targets or {}).get(k, own))
            for k, own in self.targets.items()
        }
        last = replace(last, loss=self.loss, coverage=self.coverage)
        return replace(last, power=power, repaired=after, targets=each)

    @property
    def by_target(self) -> dict[str, "HeldOutSummary"]:
        """The words that name each target, if there are several."""
        return {f" of {name!r}": own for name, own in (self.targets or {}).items()} or {"": self}

    @property
    def where(self) -> str:
        whole = f", in whole groups of {self.groups!r}," * bool(self.groups)
        whole += f", {self.regions}," * bool(self.regions)
        return f"On {checks.counted(self.rows, 'row')}{whole} held out of the fit"

    @property
    def error(self) -> str:
        kind = "log loss" if self.coverage is None else "RMSE"
        return f"{kind} {self.loss:.4g} (a linear model: {self.baseline:.4g})"

    @property
    def remedy(self) -> str:
        """What was done about it, if anything."""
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
            return f"That is too sure, so {done}, which gives a log loss of {self.repaired:.4g}."
        return f"That is too few, so {done}. They now cover {self.repaired:.0%}."

    @property
    def distribution(self) -> str:
        """A sentence on how well the whole predictive distribution did, where that was scored."""
        if not self.coverages:
            return ""
        levels = ", ".join(f"{level:.0%}" for level in self.coverages)
        found = ", ".join(f"{share:.0%}" for share in self.coverages.values())
        return (
            f"Intervals of {levels} cover {found}. The CRPS is {self.crps:.4g}, and the mean is "
            f"{self.actual:.4g} where {self.expected:.4g} was expected."
        )

    def sentences(self) -> list[str]:
        lines = []
        for name, own in self.by_target.items():
            covered = "" if own.coverage is None else f"; 90% intervals cover {own.coverage:.0%}"
            lines += [f"{own.where}{name and ',' + name}: {own.error}{covered}.", own.remedy]
            lines.append(own.distribution)
        return list(filter(None, lines))
