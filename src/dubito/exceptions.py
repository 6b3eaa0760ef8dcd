"""The classes of dubito's warnings, for `warnings.filterwarnings`. Each is a `UserWarning`."""

from sklearn.exceptions import ConvergenceWarning

from dubito.common.notes import (
    BeyondFollowUp,
    Coding,
    Extrapolation,
    FlatteringScore,
    Note,
    UnseenCategory,
)

__all__ = [
    "BeyondFollowUp",
    "Coding",
    "ConvergenceWarning",
    "Extrapolation",
    "FlatteringScore",
    "Note",
    "UnseenCategory",
]
