"""The base classes of terms."""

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

KINDS: dict[str, type["Term"]] = {}  # every term class, by its name in model files
_COEFFICIENT_SCALE = LogNormal(0.3, 1.0)
_LOGIT_GAIN = 2.0  # by this factor, prior scales are wider for log odds


@dataclass(frozen=True)
class Term(Spec):
    """The base class of a model's additive terms.

    Subclass it as a frozen dataclass whose fields are plain values, which a model file keeps. Only
    `scaling` must be implemented. Arrays are (features, rows), after an axis of draws in
    prediction. Terms that compare equal share compiled code, so leave fields that only the basis
    needs out of the comparison. For functions of one column, `Basis` is simpler.

    Parameters
    ----------
    outputs : int, default=1
        The number of main outputs that the term adds to. The fit sets it.
    logits : bool, default=False
        Whether those outputs are log odds. The fit sets it.
    first_scale : float, default=0.0
        The initial value of its scales, in prior sds above their median.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from dubito import priors
    >>> from dubito.terms import Scaling, Term
    >>> @dataclass(frozen=True)
    ... class FirstSquared(Term):
    ...     def basis(self, x):
    ...         return x[..., :1, :] ** 2
    ...     def scaling(self):
    ...         scaling = Scaling()
    ...         scales = scaling.add(priors.LogNormal(0.3, 1.0), self.outputs)
    ...         scaling.add_matrix((self.outputs, self.lines), 1.0, scales)
    ...         return scaling
    >>> FirstSquared().scaling().size  # one coefficient and one scale
    2
    """

    _: KW_ONLY
    outputs: int = hidden(1)
    logits: bool = hidden(False)
    first_scale: float = hidden(0.0, compare=False)

    lines: ClassVar[int] = 1  # the number of basis functions
    feeds: ClassVar[int] = 0  # the number of features that it gives to the network
    bends: ClassVar[int] = 0  # how many of those are added to a numeric input, as a warp
    noises: ClassVar[int] = 0  # the number of side outputs that it adds to
    holds: ClassVar[bool] = False  # whether it sees the time clipped to the training range
    early_weight: ClassVar[float] = 1.0  # its log prior's weight in the warm start's first half
    new_sd: ClassVar[float] = 0.0  # the least prior sd of an effect that an update adds

    def __init_subclass__(cls) -> None:
        if KINDS.get(cls.label(), object).__module__.startswith("dubito."):
            raise TypeError(f"dubito has a term named {cls.__name__}. Give yours another name.")
        KINDS[cls.label()] = cls

    def bound(self, schema: Schema) -> Self:
        """Bind the term to a table's columns, at a fit and after an update adds labels.

        Parameters
        ----------
        schema : Schema
            The columns. `schema.find(name)` returns a column and the slice of its features.

        Returns
        -------
        Term
            The term for this table. By default it is unchanged.
        """
        return self

    def basis(self, x: Features) -> Features:
        """Evaluate the basis functions. A fit does so once, before sampling.

        Parameters
        ----------
        x : array of shape (..., features, rows)
            The table's encoded features.

        Returns
        -------
        array of shape (..., lines, rows)
            The value of each basis function in each row.
        """
        return x[..., :0, :]

    @abstractmethod
    def scaling(self) -> Scaling:
        """Return the prior of the term's coefficients.

        Returns
        -------
        Scaling
            A run of coefficients for each feature that the term feeds to the network, and then one
            for each output.
        """

    def signs(self) -> Floats:
        """Return the monotonic constraints on the coefficients.

        Returns
        -------
        ndarray of shape (coefficients,)
            1 or -1 for a required sign, 0 for a coefficient that is fixed at 0, and NaN for a free
            one.
        """
        return np.full(self.scaling().lengths.sum(), np.nan)

    def prepared(self, coefficients: Tensor) -> Any:
        """Compute what depends on a draw but not on the rows.

        Parameters
        ----------
        coefficients : array of shape (..., coefficients)
            The term's coefficients in one or more draws.

        Returns
        -------
        object
            What `__call__` receives. By default it is a matrix with a row for each run.
        """
        tables = self.feeds + self.outputs + self.noises
        return coefficients.reshape(*coefficients.shape[:-1], tables, -1)

    def __call__(self, prepared: Any, basis: Features, numbers: Features) -> Features:
        """Evaluate the term.

        Parameters
        ----------
        prepared : object
            The result of `prepared`.
        basis : array of shape (..., lines, rows)
            The result of `basis`.
        numbers : array of shape (..., numeric features, rows)
            The table's numeric features.

        Returns
        -------
        array of shape (..., feeds + outputs + noises, rows)
            Its features for the network, followed by what it adds to each output.
        """
        return prepared @ basis

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """Draw from the prior any effects that the data say nothing about, such as a new group's.

        Parameters
        ----------
        scales : ndarray of shape (draws, scales)
            The term's learned scales.
        basis : array of shape (..., lines, rows)
            The result of `basis`.
        fields : dict of ndarray
            Further values that come with each row.

        Returns
        -------
        array of shape (draws, outputs, rows) or None
            What to add to the outputs, or None for nothing.
        """
        return None

    def settle(self, coefficients: Floats, scales: Floats, rng: np.random.Generator) -> None:
        """Apply any Gibbs step that follows sampling, by changing the draws in place.

        Parameters
        ----------
        coefficients, scales : ndarray
            The term's part of all draws.
        rng : numpy.random.Generator
            The source of random numbers.
        """

    def _on_outputs(self, scale: LogNormal) -> LogNormal:
        """Return the prior of an output's scale, widened if the outputs are log odds."""
        return LogNormal(scale.median * _LOGIT_GAIN**self.logits, scale.sd)


def signs_between(sources: Any, targets: Any) -> Floats:
    """Return the signs of a monotonic weight matrix, from its sources' and targets' directions."""
    sources = np.array(sources, float)
    return np.outer(np.array(targets, float), np.where(sources == 0, np.nan, sources))


@dataclass(frozen=True)
class Basis(Term):
    """A term that is a weighted sum of fixed functions of one number or date.

    Subclass it as a frozen dataclass, and implement `functions`. The weights are normal, with a
    learned scale for each output. The fit sets every field but `column`.

    Parameters
    ----------
    column : str
        The name of the column.

    Examples
    --------
    >>> from dataclasses import dataclass
    >>> from dubito import BNNRegressor
    >>> from dubito.terms import Basis, xp
    >>> @dataclass(frozen=True)
    ... class Harmonic(Basis):
    ...     period: float
    ...     def functions(self, values):
    ...         angle = 6.2832 * values / self.period
    ...         return [xp.sin(angle), xp.cos(angle)]
    >>> model = BNNRegressor(terms=[Harmonic("hour", period=24.0)])
    """

    column: str
    _: KW_ONLY
    feature: int = hidden(0, compare=False)
    units: tuple[float, float] = hidden((0.0, 1.0), compare=False)
    fences: tuple[float, float] | None = hidden(None, compare=False)

    @abstractmethod
    def functions(self, values: Tensor) -> list[Tensor]:
        """Evaluate the basis functions.

        Parameters
        ----------
        values : array
            The column's values in its original units, which for a date are days since 1970.

        Returns
        -------
        list of array
            One array like `values` for each function. Each should be about 1 in size.
        """

    @property
    def lines(self) -> int:  # type: ignore[override]
        return len(self.functions(np.array(self.units[:1])))

    def bound(self, schema: Schema) -> Self:
        column, features = schema.find(self.column)
        if features.start not in schema.ordered_features:
            raise ValueError(f"The term {self} needs a number or a date. Name another column.")
        units = column.center, column.scale
        return replace(self, feature=features.start, units=units, fences=column.fences)

    def basis(self, x: Features) -> Features:
        values = unstandardised(x[..., self.feature, :], self.units, self.fences)
        return xp.stack(self.functions(values), axis=-2)

    def scaling(self) -> Scaling:
        scaling = Scaling()
        scales = scaling.add(self._on_outputs(_COEFFICIENT_SCALE), self.outputs)
        scaling.add_matrix((self.outputs, self.lines), self.lines**-0.5, scales)
        return scaling


@dataclass(frozen=True)
class Lookup(Term):
    """A term that looks up one entry for each row, in a table for each feature and output."""

    feature: int = hidden(compare=False)  # the index of its column's first feature
    size: int = 1

    interpolates: ClassVar[bool] = False
    roots: ClassVar[int] = 1

    def basis(self, x: Features) -> Features:
        return np.minimum(np.rint(x[..., self.feature, None, :]), self.size - 1)

    def __call__(self, prepared: Any, basis: Features, numbers: Features) -> Features:
        if isinstance(basis, np.ndarray) and basis.size == basis.shape[-1]:  # all draws share it
            return prepared.take(basis.ravel().astype(int), -1)
        return xp.take_along_axis(prepared, basis.astype(int), -1)
