"""What a fit asks of a model of time. The estimators supply `dubito.forecast.steps`."""

from collections.abc import Callable
from typing import Any, Protocol

from dubito.common.arrays import Floats
from dubito.data.schema import Schema
from dubito.model.model import Numbers
from dubito.prediction.posterior import Posterior
from dubito.preprocessing.table import Encoding, TrainingTable


class TimeModel(Protocol):
    """The steps that concern time, in the order in which a fit and an update take them.

    The time index and the state-space component are opaque here.
    """

    def timed(
        self, X: Any, how: Encoding, encode: Callable[[Encoding], TrainingTable]
    ) -> TrainingTable:
        """Encode the table, with a time index if its rows have a time."""

    def movement(self, time_index: Any, x: Floats, y: Floats) -> str | None:
        """Tell the choice of the likelihood whether a target changes by factors or by amounts."""

    def time_terms(self, time_index: Any, rows: int, feeding: bool) -> list[Any]:
        """Return the random walks, seasons and holiday effects."""

    def level_shifts(self, time_index: Any, x: Floats, y: Floats) -> list[Any]:
        """Return the terms for recent changes of level."""

    def held_in(self, numbers: Numbers, schema: Schema, x: Floats, time_index: Any) -> Numbers:
        """Cap the time that the network sees at its last training value."""

    def time_columns(self, table: TrainingTable) -> list[str]:
        """Return the columns that the time is read from."""

    def fit_state_space(
        self, posterior: Posterior, table: TrainingTable, time_index: Any
    ) -> tuple[Any, Any]:
        """Return the state-space component that carries the fit forward, and its backtest."""

    def without_far_times(self, state_space: Any, new: TrainingTable) -> TrainingTable:
        """Give no weight to an update's rows whose times are evidently mistyped."""

    def advance_state_space(
        self, state_space: Any, posterior: Posterior, new: TrainingTable
    ) -> tuple[Any, Floats]:
        """Filter an update's rows, and return the component with its offsets for them."""
