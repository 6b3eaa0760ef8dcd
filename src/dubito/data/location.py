"""The location role: two columns that together name a place, on the globe or on a plane."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dubito.common.arrays import Features, Floats
from dubito.data.columns.base import unstandardised
from dubito.data.roles import named_columns

_LATITUDE, _LONGITUDE = "lat|latitude", "lon|long|lng|longitude"


def location_columns(frame: pd.DataFrame, roles: Mapping[str, Any]) -> list[str]:
    """Return the two columns that the role names, or else the only latitude and longitude."""
    if "location" not in roles:
        pair = [[n for n in frame if _is_named(n, words)] for words in (_LATITUDE, _LONGITUDE)]
        return [*pair[0], *pair[1]] if len(pair[0]) == len(pair[1]) == 1 else []
    if (given := roles["location"]) is None:
        return []
    each = list(given) if isinstance(given, list | tuple) else [given]
    names = [name for name, _ in named_columns(frame.columns, each, "location")]
    if len(names) != 2 or names[0] == names[1]:
        raise ValueError(
            "The role 'location' takes two different columns, such as ['latitude', 'longitude'] "
            f"(--location LAT,LON), and was given {given!r}."
        )
    return names[::-1] if is_geographic(names[::-1]) else names


def is_geographic(names: Sequence[str]) -> bool:
    """Return whether the names are those of a latitude and then a longitude."""
    return _is_named(names[0], _LATITUDE) and _is_named(names[1], _LONGITUDE)


def _is_named(name: str, words: str) -> bool:
    parts = re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)
    return any(re.fullmatch(words, part.lower()) for part in parts)


def widest_gap(longitudes: Floats) -> float:
    """Return the longitude at which to cut the circle: the middle of its widest empty stretch."""
    around = np.unique(longitudes[~np.isnan(longitudes)] % 360)
    gaps = np.diff(around, append=around[0] + 360)
    cut = np.round(around[gaps.argmax()] + gaps.max() / 2)
    return float(cut - 360 * np.ceil((cut - np.nanmedian(longitudes)) / 360))


def longitude_range_start(longitudes: Floats) -> float:
    """Return where the table's range of 360° starts: at 0, at -180, or else at its least value."""
    west, east = np.nanmin(longitudes), np.nanmax(longitudes)
    if west >= -180 and east <= 180:
        return -180.0
    return 0.0 if west >= 0 else float(np.floor(west))


class Location(NamedTuple):
    """The map from a table's features to points, between which distance is Euclidean."""

    features: tuple[int, int]
    units: tuple[Any, Any]  # Each column's center and scale.
    fences: tuple[Any, Any]  # Each column's winsorising limits, if it has any.
    is_geographic: bool

    def coordinates(self, x: Features) -> list[Floats]:
        """Return the two columns in their own units."""
        each = zip(self.features, self.units, self.fences, strict=True)
        return [unstandardised(x[..., at, :], units, fences) for at, units, fences in each]

    def points(self, x: Features) -> Features:
        """Return points on the unit sphere, or on the plane around the middle of the data."""
        first, second = self.coordinates(x)
        if not self.is_geographic:
            return np.stack([first - self.units[0][0], second - self.units[1][0]], axis=-2)
        return on_sphere(first, second)


def on_sphere(latitude: Floats, longitude: Floats) -> Features:
    """Return unit vectors, (..., 3, rows), from degrees."""
    north, east = latitude * (np.pi / 180), longitude * (np.pi / 180)
    ring = np.cos(north)
    return np.stack([ring * np.cos(east), ring * np.sin(east), np.sin(north)], axis=-2)
