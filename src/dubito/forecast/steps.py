"""The steps by which a fit and an update model time. They make up a `TimeModel`."""

from dubito.forecast.fit import fit_state_space
from dubito.forecast.terms import held_in, level_shifts, movement, time_terms
from dubito.forecast.time_column import time_columns, timed
from dubito.forecast.updating import advance_state_space, without_far_times

__all__ = [
    "advance_state_space",
    "fit_state_space",
    "held_in",
    "level_shifts",
    "movement",
    "time_columns",
    "time_terms",
    "timed",
    "without_far_times",
]
