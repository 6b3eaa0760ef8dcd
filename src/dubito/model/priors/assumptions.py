"""Whether a prior meets the conditions of Kong and Kim's theorems."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Assumption:
    """`holds` is None where it cannot be told. `log_delta` is log δ_κ, where there is a formula."""

    holds: bool | None
    reason: str
    log_delta: float | None = None

    @property
    def status(self) -> str:
        return {True: "met", False: "not met", None: "unknown"}[self.holds]

    def __str__(self) -> str:
        bound = "" if self.log_delta is None else f" (log delta = {self.log_delta:.4g})"
        return f"{self.status}: {self.reason}{bound}"


UNIMODAL = "the density is positive and falls away from zero (Example 1)"
