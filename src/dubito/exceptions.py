"""These are the classes of dubito's warnings. Each is a subclass of `UserWarning`.

Pass them to `warnings.simplefilter` to hide one kind of warning or to turn it into an error.
`ConvergenceWarning` is scikit-learn's class, and means that a check of the fit failed.
"""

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
