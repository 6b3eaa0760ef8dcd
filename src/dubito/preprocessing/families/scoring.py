"""Evidence on a target's likelihood: a summary of its values, and cross-validated scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.special import ndtri, stdtr

from dubito.common.arrays import Floats
from dubito.data.bounds import ABOVE, BELOW, BETWEEN, EXACT
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.model.likelihoods.censored import observed
from dubito.preprocessing.surrogate import Smoother

Range = tuple[float, float]
OPEN: Range = (-np.inf, np.inf)

_LEAST_MASS, _LEAST_MASS_AT_ZERO = 0.05, 0.01  # A point mass has these proportions of the rows.
_LEAST_MASS_ROWS = 3
# The proportion and the number of rows on the last whole number that show a bound.
_LEAST_ON_LAST = 0.02, 8
_LEAST_EXACT = 5
_MASS_HEIGHT = 5  # A point mass is so many times as common as the values next to it.
_CHANCE_ABOVE_100 = 5e-4  # A bound at 100 matters from this chance of a new row above it.
_CONTINUOUS_SD = 20  # Above this sd, whole numbers are as good as continuous.
_MOST_ROUNDS = 30
_TOLERANCE = 5e-4  # The optimiser stops once a step gains fewer nats per row.
_DIFFERENCE_STEP = 1e-5
_FEW_ROWS = 500  # Up to so many rows there are five folds, and beyond that two.
# The prior sds of the coefficients of a main output, and of a side output, which meets a gain.
# Each is for the intercept, the fitted location and the other features.
_MAIN_SDS, _SIDE_SDS = (1.0, 1.0, 0.3), (3.0, 0.8, 0.4)


class TargetSummary(NamedTuple):
    """What a target's values alone show: whole numbers, bounds and point masses."""

    whole: bool
    coarse: bool  # True if whole, with so little spread that each value has a sizeable mass.
    ends: Range  # The lower and upper bounds, stated or inferred.
    touched: tuple[bool, bool]  # Whether any row lies on each bound.
    piled: tuple[bool, bool]  # Whether each bound has a point mass.
    spikes: tuple[float, ...]  # The point masses between the bounds.
    may_be_percent: bool
    likely_percent: bool = False  # True if it is so near 100 that new rows could pass that.
    # True if left-censored values may be negative, since the others fit no positive family.
    may_be_negative: bool = False

    @classmethod
    def of(cls, y: Floats, stated: Range | None) -> "TargetSummary":
        """Summarise `y`. With no stated range, infer bounds at point masses, or near 0 or 1."""
        values, counts = np.unique(y, return_counts=True)
        sd, whole = float(y.std()), bool(np.all(values == np.floor(values)))
        coarse = whole and sd <= _CONTINUOUS_SD

        def is_point_mass(index: int) -> bool:
            least = len(y) * (_LEAST_MASS_AT_ZERO if values[index] == 0 else _LEAST_MASS)
            if coarse and values[index] != 0:
                least = max(_LEAST_ON_LAST[0] * len(y), _LEAST_ON_LAST[1])
            beside = np.delete(counts[max(0, index - 3) : index + 4], min(index, 3))
            stands_out = coarse or counts[index] >= _MASS_HEIGHT * np.median(beside)
            return bool(counts[index] >= max(_LEAST_MASS_ROWS, least) and stands_out)

        first, last, top = float(values[0]), float(values[-1]), int(counts.argmax())
        piled = is_point_mass(0), is_point_mass(len(values) - 1)
        if stated is None:
            is_proportion = first >= 0 and last <= 1 and min(first, 1 - last) < sd
            low = 0.0 if is_proportion or 0 <= first < sd else -np.inf
            high = 0.0 if -sd < last <= 0 else 1.0 if is_proportion and 1 - last < sd else np.inf
            ends = first if piled[0] else low, last if piled[1] else high
        else:
            ends = stated
        touched = first == ends[0], last == ends[1]
        piled = touched if stated else (piled[0] and touched[0], piled[1] and touched[1])
        inner = not coarse and values[top] not in ends and is_point_mass(top) and stated != OPEN
        is_percent = stated is None and ends[1] == np.inf and first >= 0 and 0 <= 100 - last < sd
        spikes = (float(values[top]),) * inner
        is_near = (
            0 <= first < last <= 100
            and stdtr(len(y) - 1, (y.mean() - 100) / sd) > _CHANCE_ABOVE_100
        )
        likely = is_percent or (stated is None and is_near and last > 50)
        return cls(whole, coarse, ends, touched, piled, spikes, is_percent, likely)

    @classmethod
    def as_measured(
        cls, y: Floats, stated: Range | None, fields: Mapping[str, Floats], times: bool
    ) -> "TargetSummary":
        """Summarise `y`, allowing for censoring and exposure.

        A censoring limit is not a point mass, and exposure smears every point mass but one at 0.
        """
        if not (fields or times):
            return cls.of(y, stated)
        from_zero = (0.0, np.inf) if y.min() >= 0 else OPEN
        side = fields["side"][0] if "side" in fields else np.full(len(y), EXACT)
        if times or "exposure" in fields:
            stated = stated or from_zero
        if np.sum(exact := side == EXACT) < _LEAST_EXACT or np.ptp(y[exact]) == 0:
            return cls.of(y, stated or from_zero)._replace(whole=False, coarse=False, spikes=())
        summary = cls.of(y[exact], stated)
        if "exposure" in fields:
            spikes = summary.spikes + cls.of(y[exact], None).spikes * (stated == OPEN)
            return summary._replace(spikes=(0.0,) * (0 in spikes), likely_percent=False)
        if stated or exact.all():
            return summary
        is_open = [np.isin(side, [BELOW, BETWEEN]).any(), np.isin(side, [ABOVE, BETWEEN]).any()]
        low, high = np.where(is_open, from_zero, summary.ends).tolist()
        kept = low == summary.ends[0], high == summary.ends[1]
        touched, piled = ((flags[0] and kept[0], flags[1] and kept[1]) for flags in summary[3:5])  # type: ignore[index]
        return summary._replace(
            ends=(low, high),
            touched=touched,
            piled=piled,
            may_be_percent=False,
            likely_percent=False,
        )


def features(smoother: Smoother, y: Floats, point_masses: Sequence[float]) -> Floats:
    """Return the surrogate's features, (rows, count): a constant, the location and the rest.

    They are out-of-fold fits of the target's normal score (the location), of the target, of its
    spread and of the indicator of each point mass, with two soft hinges of the location.
    """
    score = ndtri(scipy.stats.rankdata(y) / (len(y) + 1))
    winsorised = np.clip(y, *np.quantile(y, [0.005, 0.995]))
    location, plain, *chances = smoother.held_out(
        np.array([score, winsorised, *(y == p for p in point_masses)])
    )
    (spread,) = smoother.held_out(np.abs(score - location)[None])
    location, *others = (
        np.clip(_standard(values), -4, 4) for values in (location, plain, spread, *chances)
    )
    hinges = (_standard(np.logaddexp(0, 3 * sign * location - 2)) for sign in (-1, 1))
    return np.column_stack([np.ones(len(y)), location, *hinges, *others])


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() + 1e-12 * np.abs(values).max() or 1)


class Surrogate:
    """A likelihood's cross-validated log densities, at a small fraction of the cost of a fit.

    A few `features` take the network's place, and the likelihood's outputs are linear in those. The
    coefficients are fitted without each fold, by SciPy's dogleg method with the curvature of
    Berndt, Hall, Hall and Hausman (1974). Finite differences give the gradients, so nothing
    compiles. The arrays' first axis is the fold.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        basis: Floats,
        y: Floats,
        weight: Floats,
        fields: Mapping[str, Floats] = {},
        closely: bool = False,
    ) -> None:
        self.likelihood, self.units = likelihood, likelihood.units(y[None], weight[None], True)
        folds = 5 if closely or len(y) <= _FEW_ROWS else 2
        fold_of = np.arange(len(y)) % folds
        # The folds are made as long as the longest, with rows of no weight.
        rows = np.argsort(fold_of == np.arange(folds)[:, None], kind="stable")
        rows = rows[:, : len(y) - len(y) // folds]
        self.basis, self.y = basis[rows].swapaxes(1, 2), y[rows]
        self.fields = {name: field[0, rows][:, None] for name, field in fields.items()}
        self.weight = (weight / weight.mean())[rows] * (fold_of[rows] != np.arange(folds)[:, None])
        main, side = likelihood.main_outputs, likelihood.side_outputs
        sds = np.array([_MAIN_SDS] * main + [_SIDE_SDS] * side)
        self.sds = sds[:, np.minimum(np.arange(basis.shape[1]), 2)]
        self.point = np.zeros((folds, self.sds.size + likelihood.parameter_count))
        with np.errstate(all="ignore"):
            self._maximise(likelihood.warm_distribution, 3)
            sides, parameters = likelihood.split_start()
            self.point[:, : self.sds.size : basis.shape[1]][:, main:] += sides / _SIDE_SDS[0]
            self.point[:, self.sds.size :] += parameters
            self._maximise(likelihood.distribution, 1)
            outputs, parameters = self._inputs(self.point, basis.T)
            distribution = self._distribution(likelihood.distribution, outputs, parameters, fields)
            # Each row's log density comes from the fit without it.
            self.log_densities = distribution.log_density(y[None])[fold_of, 0, np.arange(len(y))]

    def _inputs(self, point: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """Return the likelihood's outputs, (..., folds, outputs, rows), and its parameters."""
        weights, parameters = np.split(point, [self.sds.size], axis=-1)
        return weights.reshape(*point.shape[:-1], *self.sds.shape) * self.sds @ basis, parameters

    def _distribution(
        self, kind: Callable, outputs: Floats, parameters: Floats, fields: Any
    ) -> Any:
        values, side = np.split(outputs, [self.likelihood.main_outputs], axis=-2)
        given = Outputs(values, side, parameters[..., None, :], fields)
        return observed(kind(given, self.units), fields)

    def _log_densities(self, kind: Callable, outputs: Floats, parameters: Floats) -> Floats:
        each = self._distribution(kind, outputs, parameters, self.fields)
        logs = each.log_density(self.y[:, None])
        # Such a row is impossible at any point.
        return np.where(logs == -np.inf, 0, logs)[..., 0, :]

    def _objective(self, kind: Callable, point: Floats) -> Floats:
        """Return each fold's log posterior density, up to a constant."""
        log_densities = self._log_densities(kind, *self._inputs(point, self.basis))
        total = np.sum(self.weight * log_densities, axis=-1) - 0.5 * np.sum(point**2, axis=-1)
        return np.nan_to_num(total, nan=-np.inf)

    def _row_gradients(self, kind: Callable, point: Floats) -> Floats:
        """Return the gradient of each row's log density, (folds, coordinates, rows)."""
        (outputs, parameters), count = self._inputs(point, self.basis), len(self.sds)
        steps = _DIFFERENCE_STEP * np.eye(1 + count + parameters.shape[-1])[:, None, 1:]
        shifted = outputs + steps[..., :count, None], parameters + steps[..., count:]
        log_densities = self._log_densities(kind, *shifted)
        slopes = np.nan_to_num((log_densities[1:] - log_densities[0]) / _DIFFERENCE_STEP).swapaxes(
            0, 1
        )
        by_weight = slopes[:, :count, None] * self.sds[..., None] * self.basis[:, None]
        return np.hstack([by_weight.reshape(len(slopes), self.sds.size, -1), slopes[:, count:]])

    def _maximise(self, kind: Callable, stride: float) -> None:
        """Move `point` to the posterior mode, with all folds as one problem.

        The curvature is the sum of the rows' squared gradients. Far from the mode that is much too
        large, so it is divided by `stride`. The trust region curbs a step that is then too long.
        """
        shape, losses = self.point.shape, [np.inf]

        @lru_cache(maxsize=1)
        def derivatives(flat: bytes) -> tuple[Floats, Floats]:
            slopes = self._row_gradients(kind, point := np.frombuffer(flat).reshape(shape))
            weighted = slopes * self.weight[:, None]
            curvature = weighted @ slopes.swapaxes(1, 2)
            curvature += (1 + 1e-9 * curvature.max()) * np.eye(shape[1])
            gradient = (point - weighted.sum(axis=-1)).ravel()
            return gradient, scipy.linalg.block_diag(*curvature / stride)

        def stop_if_converged(intermediate_result: Any) -> None:
            losses.append(intermediate_result.fun)
            if 0 < losses[-2] - losses[-1] < _TOLERANCE * self.y.size:
                raise StopIteration

        self.point = scipy.optimize.minimize(
            lambda flat: -self._objective(kind, flat.reshape(shape)).sum(),
            self.point.ravel(),
            method="dogleg",
            jac=lambda flat: derivatives(flat.tobytes())[0],
            hess=lambda flat: derivatives(flat.tobytes())[1],
            callback=stop_if_converged,
            options={"maxiter": _MOST_ROUNDS, "initial_trust_radius": len(self.point) ** 0.5},
        ).x.reshape(shape)
