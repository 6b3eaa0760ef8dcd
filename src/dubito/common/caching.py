"""Properties that are computed once, or that a wrapper takes from what it wraps."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, Generic, TypeVar

_Value = TypeVar("_Value")


class cached(Generic[_Value]):
    """`functools.cached_property`, less the lock that all instances share before Python 3.12.

    Under that lock, threads that work on separate blocks of rows would take turns.
    """

    def __init__(self, function: Callable[[Any], _Value]) -> None:
        self.function, self.__doc__ = function, function.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self.function.__name__] = self.function(instance)
        return value


def forwarded(path: str) -> Any:
    """The attribute or method at a dotted path from the instance, such as "inner.mean"."""
    return property(attrgetter(path))
