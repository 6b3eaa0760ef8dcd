"""Score a likelihood on held-out rows, in a small fraction of the time of a fit.

The network's place is taken by a few features: smooth fits of the target, of its spread and of its
piles, each made without the row's fold. A likelihood's outputs are linear in those. It is
cross-validated, and fitted by SciPy's dogleg method with the curvature of Berndt, Hall, Hall and
Hausman (1974). Finite differences give its gradients, so nothing compiles.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import scipy
from scipy.special import ndtri

from dubito.common.arrays import Floats
from dubito.core.distributions.censored import observed
from dubito.core.likelihoods.base import Likelihood, Outputs
from dubito.training.smooth_fit import Smoother

_MOST_ROUNDS = 30
_SETTLED = 5e-4  # nats per row
_NUDGE = 1e-5
_FEW_ROWS = 500  # up to which there are five folds, and not two
# The sd of the prior on each weight: of a main output, and of a side output, which meets a gain.
_MAIN_SDS, _SIDE_SDS = (1.0, 1.0, 0.3), (3.0, 0.8, 0.4)  # the constant, the level, the others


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


class Pilot:
    """A likelihood fitted without each fold of the rows. Arrays lead with the folds."""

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
        found = self._distribution(kind, outputs, parameters, self.fields).log_density(
            self.y[:, None]
        )
        return np.where(found == -np.inf, 0, found)[..., 0, :]  # such a row is lost at any point

    def _objective(self, kind: Callable, point: Floats) -> Floats:
        found = self._log_densities(kind, *self._inputs(point, self.basis))
        total = np.sum(self.weight * found, axis=-1) - 0.5 * np.sum(point**2, axis=-1)
        return np.nan_to_num(total, nan=-np.inf)

    def _slopes(self, kind: Callable, point: Floats) -> Floats:
        """(folds, coordinates, rows): each row's gradient."""
        (outputs, parameters), count = self._inputs(point, self.basis), len(self.sds)
        nudges = _NUDGE * np.eye(1 + count + parameters.shape[-1])[:, None, 1:]
        nudged = outputs + nudges[..., :count, None], parameters + nudges[..., count:]
        found = self._log_densities(kind, *nudged)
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
            return (point - weighted.sum(axis=-1)).ravel(), scipy.linalg.block_diag(
                *curvature / stride
            )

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
