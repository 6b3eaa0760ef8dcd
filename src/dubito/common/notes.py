"""Tell the user something. Each note is a warning and a log record; the command prints it."""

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
    """A choice made for the user, which needs no action if it was the right one."""


class UnseenCategory(Note):
    """A row to predict has a level that training lacked."""


class Coding(Note):
    """Which value of a column was taken to mean an event."""


class Extrapolation(UserWarning):
    """A row to predict lies where training had none."""


class BeyondFollowUp(Note):
    """A prediction lies above every value on record, in a table with censored rows."""


class FlatteringScore(UserWarning):
    """A score that stands for new rows is likely to be too good."""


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
    """Keep warnings out of the log, where the caller catches them to drop or repeat them."""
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
    warn(message, Note)


def printable(text: str) -> str:
    """Control characters in a user's text must not reach a terminal."""
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]", lambda found: ascii(found[0])[1:-1], text
    )
