"""What a term provides: a basis, a prior, and what it does beyond the data."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Features, Floats, Tensor
from dubito.common.specs import Spec, hidden
from dubito.data.columns.base import unstandardised
from dubito.data.schema import Schema
from dubito.model.priors.scales import LogNormal, Scaling

KINDS: dict[str, type["Term"]] = {}  # by their names in model files
_COEFFICIENTS = LogNormal(0.3, 1.0)
_LOGIT_GAIN = 2.0


@dataclass(frozen=True)
class Term(Spec):
    """A part of a model's sum. Its fields are plain values, which a model file keeps.

    Terms that compare equal share compiled code, so what only the basis needs is not compared.
    """

    _: KW_ONLY
    outputs: int = hidden(1)
    logits: bool = hidden(False)  # whether those are log odds
    first_scale: float = hidden(0.0, compare=False)  # the start, in prior sds above the median

    lines: ClassVar[int] = 1  # of its basis
    feeds: ClassVar[int] = 0  # features that it gives to the network
    bends: ClassVar[int] = 0  # of those, the ones that are added to a number
    noises: ClassVar[int] = 0  # side outputs that it adds to, after the outputs
    holds: ClassVar[bool] = False  # whether it sees no time later than the last training row's
    early_weight: ClassVar[float] = 1.0  # of its prior, in the first half of the warm start
    new_sd: ClassVar[float] = 0.0  # the least of an effect that an update adds

    def __init_subclass__(cls) -> None:
        if KINDS.get(cls.label(), object).__module__.startswith("dubito."):
            raise TypeError(f"dubito has a term named {cls.__name__}. Give yours another name.")
        KINDS[cls.label()] = cls

    def bound(self, schema: Schema) -> Self:
        """As it is for those columns: at a fit, and again when an update has added labels."""
        return self

    def basis(self, x: Features) -> Features:
        """Its `lines`, from the table's features. They are computed once, before sampling."""
        return x[..., :0, :]

    @abstractmethod
    def scaling(self) -> Scaling:
        """Its prior. The runs are the coefficients of each feature and then of each output."""

    def signs(self) -> Floats:
        """For each coefficient: the sign that it is held to, 0 to silence it, or NaN for none."""
        return np.full(self.scaling().lengths.sum(), np.nan)

    def prepared(self, coefficients: Tensor) -> Any:
        """All that follows from a draw alone."""
        tables = self.feeds + self.outputs + self.noises
        return coefficients.reshape(*coefficients.shape[:-1], tables, -1)

    def __call__(self, prepared: Any, basis: Features, numbers: Features) -> Features:
        """Its features for the network, and then what it adds to each output."""
        return prepared @ basis

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """What it adds to all draws' outputs where the data have told nothing, if anything."""
        return None

    def settle(self, coefficients: Floats, scales: Floats, rng: np.random.Generator) -> None:
        """Take any exact step that follows sampling. It changes the draws in place."""

    def _on_outputs(self, scale: LogNormal) -> LogNormal:
        return LogNormal(scale.median * _LOGIT_GAIN**self.logits, scale.sd)


def signs_between(sources: Any, targets: Any) -> Floats:
    """Of a matrix, given how each source moves with the inputs and how each target is to."""
    sources = np.array(sources, float)
    return np.outer(np.array(targets, float), np.where(sources == 0, np.nan, sources))


@dataclass(frozen=True)
class Basis(Term):
    """A weighted sum of functions of one number or date. The weights share a learned scale."""

    column: str
    _: KW_ONLY
    feature: int = hidden(0, compare=False)
    units: tuple[float, float] = hidden((0.0, 1.0), compare=False)
    fences: tuple[float, float] | None = hidden(None, compare=False)

    @abstractmethod
    def functions(self, values: Tensor) -> list[Tensor]:
        """Of the column's values, which for a date are days since 1970. Each is of size about 1."""

    @property
    def lines(self) -> int:  # type: ignore[override]
        return len(self.functions(np.array(self.units[:1])))

    def bound(self, schema: Schema) -> Self:
        column, own = schema.find(self.column)
        if own.start not in schema.ordered_features:
            raise ValueError(f"The term {self} needs a number or a date. Name another column.")
        units = column.center, column.scale
        return replace(self, feature=own.start, units=units, fences=column.fences)

    def basis(self, x: Features) -> Features:
        values = unstandardised(x[..., self.feature, :], self.units, self.fences)
        return xp.stack(self.functions(values), axis=-2)

    def scaling(self) -> Scaling:
        scaling = Scaling()
        scales = scaling.add(self._on_outputs(_COEFFICIENTS), self.outputs)
        scaling.add_matrix((self.outputs, self.lines), self.lines**-0.5, scales)
        return scaling


@dataclass(frozen=True)
class Lookup(Term):
    """A table for each feature and output, in which a row has one place."""

    feature: int = hidden(compare=False)  # its column's first, in the table
    size: int = 1

    interpolates: ClassVar[bool] = False
    roots: ClassVar[int] = 1

    def basis(self, x: Features) -> Features:
        return np.minimum(np.rint(x[..., self.feature, None, :]), self.size - 1)

    def __call__(self, prepared: Any, basis: Features, numbers: Features) -> Features:
        if isinstance(basis, np.ndarray) and basis.size == basis.shape[-1]:  # one for all draws
            return prepared.take(basis.ravel().astype(int), -1)
        return xp.take_along_axis(prepared, basis.astype(int), -1)
