"""These properties are computed only once, or are delegated to a wrapped object."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class cached(Generic[_Value]):
    """This is `functools.cached_property` without the lock that it has before Python 3.12.

    All instances share that lock, so threads that work on separate blocks of rows would take turns.
    """

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        self.function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.function.__name__] = self.function(instance)
        return value


def forwarded(path: str) -> Any:
    """Return a property that delegates to the attribute at a dotted path, such as "inner.mean"."""
    return property(attrgetter(path))
