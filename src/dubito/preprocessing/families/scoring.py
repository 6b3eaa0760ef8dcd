"""The evidence on a target's likelihood: what its values alone show, and held-out scores."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.special import ndtri, stdtr

from dubito.common.arrays import Floats
from dubito.data.bounds import ABOVE, BELOW, BETWEEN, EXACT
from dubito.model.distributions.censored import observed
from dubito.model.likelihoods.base import Likelihood, Outputs
from dubito.preprocessing.surrogate import Smoother

Range = tuple[float, float]
OPEN: Range = (-np.inf, np.inf)

_LEAST_PILE, _LEAST_PILE_AT_ZERO = 0.05, 0.01  # shares of the rows
_LEAST_PILED_ROWS = 3
_LEAST_ON_LAST = 0.02, 8  # the share and the rows on the last whole number that show an end
_LEAST_EXACT = 5
_PILE_HEIGHT = 5  # times the values next to it
_PASSING = 5e-4  # the chance of a new row above 100, from which that end matters
_FINE = 20  # the sd above which whole numbers are as good as continuous
_MOST_ROUNDS = 30
_SETTLED = 5e-4  # nats per row
_NUDGE = 1e-5
_FEW_ROWS = 500  # up to which there are five folds, and not two
# The sd of the prior on each weight: of a main output, and of a side output, which meets a gain.
_MAIN_SDS, _SIDE_SDS = (1.0, 1.0, 0.3), (3.0, 0.8, 0.4)  # the constant, the level, the others


class TargetSummary(NamedTuple):
    """What a target's values alone show: whole numbers, ends, and points at which rows pile up."""

    whole: bool
    coarse: bool  # whole, with so little spread that each value has a mass to speak of
    ends: Range  # stated, or guessed
    touched: tuple[bool, bool]  # whether any row lies on each end
    piled: tuple[bool, bool]  # whether enough do for a point mass
    spikes: tuple[float, ...]  # piles between the ends
    may_be_percent: bool
    likely_percent: bool = False  # whether it is so near 100 that new rows could pass that
    may_be_negative: bool = False  # below a limit, since the rows above it are no amounts

    @classmethod
    def of(cls, y: Floats, stated: Range | None) -> "TargetSummary":
        """With no range stated, an end is guessed where rows pile up, or come near 0 or 1."""
        values, counts = np.unique(y, return_counts=True)
        sd, whole = float(y.std()), bool(np.all(values == np.floor(values)))
        coarse = whole and sd <= _FINE

        def is_pile(index: int) -> bool:
            least = len(y) * (_LEAST_PILE_AT_ZERO if values[index] == 0 else _LEAST_PILE)
            if coarse and values[index] != 0:
                least = max(_LEAST_ON_LAST[0] * len(y), _LEAST_ON_LAST[1])
            beside = np.delete(counts[max(0, index - 3) : index + 4], min(index, 3))
            stands_out = coarse or counts[index] >= _PILE_HEIGHT * np.median(beside)
            return bool(counts[index] >= max(_LEAST_PILED_ROWS, least) and stands_out)

        first, last, top = float(values[0]), float(values[-1]), int(counts.argmax())
        piled = is_pile(0), is_pile(len(values) - 1)
        if stated is None:
            is_share = first >= 0 and last <= 1 and min(first, 1 - last) < sd
            low = 0.0 if is_share or 0 <= first < sd else -np.inf
            high = 0.0 if -sd < last <= 0 else 1.0 if is_share and 1 - last < sd else np.inf
            ends = first if piled[0] else low, last if piled[1] else high
        else:
            ends = stated
        touched = first == ends[0], last == ends[1]
        piled = touched if stated else (piled[0] and touched[0], piled[1] and touched[1])
        inner = not coarse and values[top] not in ends and is_pile(top) and stated != OPEN
        is_percent = stated is None and ends[1] == np.inf and first >= 0 and 0 <= 100 - last < sd
        spikes = (float(values[top]),) * inner
        is_near = 0 <= first < last <= 100 and stdtr(len(y) - 1, (y.mean() - 100) / sd) > _PASSING
        likely = is_percent or (stated is None and is_near and last > 50)
        return cls(whole, coarse, ends, touched, piled, spikes, is_percent, likely)

    @classmethod
    def as_measured(
        cls, y: Floats, stated: Range | None, fields: Mapping[str, Floats], times: bool
    ) -> "TargetSummary":
        """A limit is no pile, and exposure moves all piles but one at 0."""
        if not (fields or times):
            return cls.of(y, stated)
        from_zero = (0.0, np.inf) if y.min() >= 0 else OPEN
        side = fields["side"][0] if "side" in fields else np.full(len(y), EXACT)
        if times or "exposure" in fields:
            stated = stated or from_zero
        if np.sum(exact := side == EXACT) < _LEAST_EXACT or np.ptp(y[exact]) == 0:
            return cls.of(y, stated or from_zero)._replace(whole=False, coarse=False, spikes=())
        survey = cls.of(y[exact], stated)
        if "exposure" in fields:
            spikes = survey.spikes + cls.of(y[exact], None).spikes * (stated == OPEN)
            return survey._replace(spikes=(0.0,) * (0 in spikes), likely_percent=False)
        if stated or exact.all():
            return survey
        is_open = [np.isin(side, [BELOW, BETWEEN]).any(), np.isin(side, [ABOVE, BETWEEN]).any()]
        low, high = np.where(is_open, from_zero, survey.ends).tolist()
        kept = low == survey.ends[0], high == survey.ends[1]
        touched, piled = ((own[0] and kept[0], own[1] and kept[1]) for own in survey[3:5])  # type: ignore[index]
        return survey._replace(
            ends=(low, high),
            touched=touched,
            piled=piled,
            may_be_percent=False,
            likely_percent=False,
        )


def features(smoother: Smoother, y: Floats, piles: Sequence[float]) -> Floats:
    """(rows, count): a constant, the level, and then the others."""
    score = ndtri(scipy.stats.rankdata(y) / (len(y) + 1))
    tame = np.clip(y, *np.quantile(y, [0.005, 0.995]))
    level, plain, *chances = smoother.held_out(np.array([score, tame, *(y == p for p in piles)]))
    (spread,) = smoother.held_out(np.abs(score - level)[None])
    level, *others = (np.clip(_standard(own), -4, 4) for own in (level, plain, spread, *chances))
    bends = (_standard(np.logaddexp(0, 3 * sign * level - 2)) for sign in (-1, 1))
    return np.column_stack([np.ones(len(y)), level, *bends, *others])


def _standard(values: Floats) -> Floats:
    return (values - values.mean()) / (values.std() + 1e-12 * np.abs(values).max() or 1)


class Surrogate:
    """Score a likelihood on held-out rows, in a small fraction of the time of a fit.

    A likelihood fitted without each fold of the rows. Arrays lead with the folds.

    The network's place is taken by a few features: smooth fits of the target, of its spread and of
    its piles, each made without the row's fold. A likelihood's outputs are linear in those. It is
    cross-validated, and fitted by SciPy's dogleg method with the curvature of Berndt, Hall, Hall
    and Hausman (1974). Finite differences give its gradients, so nothing compiles.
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
        self.fields = {name: own[0, rows][:, None] for name, own in fields.items()}
        self.weight = (weight / weight.mean())[rows] * (fold_of[rows] != np.arange(folds)[:, None])
        main, side = likelihood.main_outputs, likelihood.side_outputs
        sds = np.array([_MAIN_SDS] * main + [_SIDE_SDS] * side)
        self.sds = sds[:, np.minimum(np.arange(basis.shape[1]), 2)]
        self.point = np.zeros((folds, self.sds.size + likelihood.parameter_count))
        with np.errstate(all="ignore"):
            self._climb(likelihood.warm_distribution, 3)
            sides, parameters = likelihood.split_start()
            self.point[:, : self.sds.size : basis.shape[1]][:, main:] += sides / _SIDE_SDS[0]
            self.point[:, self.sds.size :] += parameters
            self._climb(likelihood.distribution, 1)
            outputs, parameters = self._inputs(self.point, basis.T)
            found = self._distribution(likelihood.distribution, outputs, parameters, fields)
            # Each row's, from the fit without it.
            self.log_densities = found.log_density(y[None])[fold_of, 0, np.arange(len(y))]

    def _inputs(self, point: Floats, basis: Floats) -> tuple[Floats, Floats]:
        """The outputs (..., folds, outputs, rows), and the parameters."""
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
        found = each.log_density(self.y[:, None])
        return np.where(found == -np.inf, 0, found)[..., 0, :]  # such a row is lost at any point

    def _objective(self, kind: Callable, point: Floats) -> Floats:
        found = self._log_densities(kind, *self._inputs(point, self.basis))
        total = np.sum(self.weight * found, axis=-1) - 0.5 * np.sum(point**2, axis=-1)
        return np.nan_to_num(total, nan=-np.inf)

    def _slopes(self, kind: Callable, point: Floats) -> Floats:
        """(folds, coordinates, rows): each row's gradient."""
        (outputs, parameters), count = self._inputs(point, self.basis), len(self.sds)
        nudges = _NUDGE * np.eye(1 + count + parameters.shape[-1])[:, None, 1:]
        proximal_update = outputs + nudges[..., :count, None], parameters + nudges[..., count:]
        found = self._log_densities(kind, *proximal_update)
        slopes = np.nan_to_num((found[1:] - found[0]) / _NUDGE).swapaxes(0, 1)
        by_weight = slopes[:, :count, None] * self.sds[..., None] * self.basis[:, None]
        return np.hstack([by_weight.reshape(len(slopes), self.sds.size, -1), slopes[:, count:]])

    def _climb(self, kind: Callable, stride: float) -> None:
        """The folds are one problem, whose curvature is the sum of the rows' squared gradients.

        Far from the top that sum is much too large, so it is divided by `stride`. The trust region
        curbs a step that is then too long.
        """
        shape, losses = self.point.shape, [np.inf]

        @lru_cache(maxsize=1)
        def derivatives(flat: bytes) -> tuple[Floats, Floats]:
            slopes = self._slopes(kind, point := np.frombuffer(flat).reshape(shape))
            weighted = slopes * self.weight[:, None]
            curvature = weighted @ slopes.swapaxes(1, 2)
            curvature += (1 + 1e-9 * curvature.max()) * np.eye(shape[1])
            gradient = (point - weighted.sum(axis=-1)).ravel()
            return gradient, scipy.linalg.block_diag(*curvature / stride)

        def stop_if_settled(intermediate_result: Any) -> None:
            losses.append(intermediate_result.fun)
            if 0 < losses[-2] - losses[-1] < _SETTLED * self.y.size:
                raise StopIteration

        self.point = scipy.optimize.minimize(
            lambda flat: -self._objective(kind, flat.reshape(shape)).sum(),
            self.point.ravel(),
            method="dogleg",
            jac=lambda flat: derivatives(flat.tobytes())[0],
            hess=lambda flat: derivatives(flat.tobytes())[1],
            callback=stop_if_settled,
            options={"maxiter": _MOST_ROUNDS, "initial_trust_radius": len(self.point) ** 0.5},
        ).x.reshape(shape)
