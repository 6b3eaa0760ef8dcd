"""Tell the user something. Python shows these as warnings; the command prints them plainly."""

import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import FrameType

_PACKAGE = str(Path(__file__).parent.parent)
_SILENCED = ContextVar[tuple[type[Warning], ...]]("silenced", default=())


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


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Issue a warning that points at the caller's line, outside this package."""
    if issubclass(category, _SILENCED.get()):
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def note(message: str) -> None:
    warn(message, Note)


def printable(text: str) -> str:
    """Control characters in a user's text must not reach a terminal."""
    return re.sub(
        r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]", lambda found: ascii(found[0])[1:-1], text
    )
