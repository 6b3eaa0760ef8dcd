"""Issue messages to the user, each as both a Python warning and a log record.

The command line prints them. Users import the warning classes from `dubito.exceptions`.
"""

import logging
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

LOGGER = logging.getLogger("dubito")
_PACKAGE = str(Path(__file__).parent.parent)
_SILENCED = ContextVar[tuple[type[Warning], ...]]("silenced", default=())
_IS_LOGGED = ContextVar("is_logged", default=True)


class Note(UserWarning):
    """This warning reports a choice that was made for you. It needs no action if it was right.

    Examples
    --------
    >>> import warnings
    >>> from dubito.exceptions import Note
    >>> warnings.simplefilter("ignore", Note)
    """


class UnseenCategory(Note):
    """This note says that a row to predict has a category that was not in the training data.

    Examples
    --------
    >>> import warnings
    >>> from dubito.exceptions import UnseenCategory
    >>> warnings.simplefilter("error", UnseenCategory)
    """


class Coding(Note):
    """This note says which value of an indicator column was taken to mean an event.

    Examples
    --------
    >>> import warnings
    >>> from dubito.exceptions import Coding
    >>> warnings.simplefilter("ignore", Coding)
    """


class Extrapolation(UserWarning):
    """This warning says that a row to predict lies far from the training data.

    The intervals of such a row may not have their nominal coverage.

    Examples
    --------
    >>> import warnings
    >>> from dubito.exceptions import Extrapolation
    >>> warnings.simplefilter("error", Extrapolation)
    """


class BeyondFollowUp(Note):
    """This note says that a prediction from censored data lies above every recorded value.

    Such a prediction rests on the tail that the likelihood assumes.

    Examples
    --------
    >>> import warnings
    >>> from dubito.exceptions import BeyondFollowUp
    >>> warnings.simplefilter("ignore", BeyondFollowUp)
    """


class FlatteringScore(UserWarning):
    """This warning says that an estimate of performance on new rows is probably optimistic.

    Examples
    --------
    >>> import warnings
    >>> from dubito.exceptions import FlatteringScore
    >>> warnings.simplefilter("error", FlatteringScore)
    """


@contextmanager
def silenced(category: type[Warning] = Warning) -> Iterator[None]:
    """Drop this package's warnings of a category, in the current thread only.

    `warnings.catch_warnings` changes the filters of the whole process, so it is not thread-safe.
    """
    token = _SILENCED.set((*_SILENCED.get(), category))
    try:
        yield
    finally:
        _SILENCED.reset(token)


@contextmanager
def unlogged() -> Iterator[None]:
    """Keep warnings out of the log, for a caller that catches them to drop or reissue them."""
    token = _IS_LOGGED.set(False)
    try:
        yield
    finally:
        _IS_LOGGED.reset(token)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Log a warning and issue it, pointing at the caller's line outside this package."""
    if issubclass(category, _SILENCED.get()):
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    # With no handler, logging would print the record itself, beside the warning.
    if _IS_LOGGED.get() and LOGGER.hasHandlers():
        severity = logging.INFO if issubclass(category, Note) else logging.WARNING
        LOGGER.log(severity, printable(message), extra={"category": category}, stacklevel=level)
    warnings.warn(message, category, stacklevel=level)


def note(message: str) -> None:
    """Report a choice that was made for the user, as a warning of class `Note`."""
    warn(message, Note)


def printable(text: str) -> str:
    """Return the text with its control characters escaped, so that it is safe for a terminal."""
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]", lambda match: ascii(match[0])[1:-1], text
    )
