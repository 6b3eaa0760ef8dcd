"""The verdict on whether a prior meets a condition of Kong and Kim's theorems."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Assumption:
    """The verdict on one assumption of a theorem, with its reason.

    Parameters
    ----------
    holds : bool or None
        Whether the assumption is met, or None if that cannot be determined.
    reason : str
        The reason for the verdict.
    log_delta : float, optional
        The value of log δ_κ in Assumption 1, where there is a formula.
    """

    holds: bool | None
    reason: str
    log_delta: float | None = None

    @property
    def status(self) -> str:
        """The verdict in words: "met", "not met" or "unknown"."""
        return {True: "met", False: "not met", None: "unknown"}[self.holds]

    def __str__(self) -> str:
        bound = "" if self.log_delta is None else f" (log delta = {self.log_delta:.4g})"
        return f"{self.status}: {self.reason}{bound}"


UNIMODAL = "the density is positive and falls away from zero (Example 1)"
