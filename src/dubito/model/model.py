"""The model: a sum of terms, which gives the parameters of a likelihood."""

import math
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from dubito.common.array_api import xp
from dubito.common.arrays import Cells, Draws, Features, Floats, Ints, Tensor, snap
from dubito.common.caching import cached
from dubito.data.columns.base import compressed
from dubito.data.columns.date import Date
from dubito.model.likelihoods.base import Likelihood
from dubito.model.priors.base import Prior
from dubito.model.priors.scales import Scaling
from dubito.model.terms.base import Term
from dubito.model.terms.network import Network, Weights
from dubito.model.units import Units


class Numbers(NamedTuple):
    """The numeric features, as opposed to those that only a lookup term reads.

    Those that have an input warp come first. In a model with a time index, `limits` keeps the time
    within its training range, and `pace` moves the other dates back with it.
    """

    features: Ints
    whitening: Floats | None = None  # (features, features), decorrelates the numbers
    limits: Floats | None = None  # (2, features): the lower and the upper limit
    pace: Floats | None = None  # (2, features): the time's indicator, and each date's slope on it

    def held(self, x: Features) -> Features:
        """Return the features with the time clipped to its limits, and other dates to match."""
        held = x if self.limits is None else np.clip(x, *self.limits[..., None])
        if self.pace is None:
            return held
        free, bound = (compressed(values, Date.fences, np.expm1) for values in (x, held))
        moved = free + self.pace[1][:, None] * (self.pace[:1] @ (bound - free))
        return np.where(self.pace[1][:, None] * x != 0, compressed(moved, Date.fences), held)


class Parameters(NamedTuple):
    """One or more draws, split into the network's, the likelihood's and the other terms' parts."""

    weights: Weights
    noise: Tensor  # (*draws, outputs, parameter_count)
    rest: Tensor  # the other terms' non-centred coordinates in sampling, or their values in a draw


@dataclass(frozen=True)
class Model:
    """The terms, of which the network is the last, and the likelihood.

    A draw is a flat vector of the network's weights, its prior's hyperparameters, the likelihood's
    parameters, the other terms' coefficients, and their scales. Models that compare equal share
    compiled code.
    """

    terms: tuple[Term, ...]
    likelihood: Likelihood
    output_bound: float | None = None
    # A mean and sd for each of the likelihood's parameters, which replace the default prior.
    noise_prior: tuple[tuple[float, float], ...] = ()
    numbers: Numbers | None = field(default=None, compare=False)  # None takes all features

    @property
    def network(self) -> Network:
        return self.terms[-1]  # type: ignore[return-value]

    @property
    def others(self) -> tuple[Term, ...]:
        """Every term but the network."""
        return self.terms[:-1]

    @property
    def prior(self) -> Prior:
        """The prior of the network's weights."""
        return self.network.prior

    def with_network(self, **changes: Any) -> "Model":
        return replace(self, terms=(*self.others, replace(self.network, **changes)))

    @cached
    def scaling(self) -> Scaling:
        """The prior of the other terms."""
        return Scaling.joined([term.scaling() for term in self.others])

    @cached
    def places(self) -> list[tuple[slice, slice, slice]]:
        """Each other term's slices: of its coefficients, its scales, and its basis.

        The first two index `Parameters.rest`, and the last indexes the design matrix.
        """
        scalings = [term.scaling() for term in self.others]
        coefficients = [int(scaling.lengths.sum()) for scaling in scalings]
        ends = (
            accumulate(coefficients, initial=0),
            accumulate((len(scaling.scales) for scaling in scalings), initial=sum(coefficients)),
            accumulate((term.lines for term in self.others), initial=self.number_count),
        )
        return list(zip(*(starmap(slice, pairwise(offsets)) for offsets in ends), strict=True))

    @cached
    def number_count(self) -> int:
        """The number of numeric features at the start of the design matrix."""
        return self.network.inputs - sum(term.feeds for term in self.others) + self.bent

    @cached
    def bent(self) -> int:
        """The number of leading network inputs that are warped: a number plus a term's feature."""
        return sum(term.bends for term in self.others)

    @property
    def noise_shape(self) -> tuple[int, int]:
        """The shape of the likelihood's parameters: (outputs, parameters of each)."""
        return self.network.outputs // self.likelihood.main_outputs, self.likelihood.parameter_count

    @cached
    def rest_start(self) -> int:
        """The index in a draw at which the other terms' coefficients start."""
        return self.network.size + self.prior.extras + math.prod(self.noise_shape)

    @cached
    def draw_size(self) -> int:
        return self.rest_start + self.scaling.size

    def unpack(self, draws: Tensor) -> Parameters:
        """Split flat draws into their parts."""
        noise = draws[..., self.network.size + self.prior.extras : self.rest_start]
        noise = noise.reshape(*draws.shape[:-1], *self.noise_shape)
        return Parameters(self.network.unflatten(draws), noise, draws[..., self.rest_start :])

    def draw_from_prior(self, rng: np.random.Generator, size: int) -> Floats:
        """Return `size` flat draws from the prior."""
        noise = self.likelihood.draw_parameters(rng, (size, self.noise_shape[0])).reshape(size, -1)
        weights = self.prior.draw(self.network, rng, size)
        rest = self.scaling.values(self.scaling.draw(rng, size))
        return np.asarray(self.directed(np.hstack([weights, noise, rest])))

    def directed(self, draws: Tensor) -> Tensor:
        """Return the draws with each coefficient that violates a monotonic constraint set to 0.

        A term's non-centred coordinates have its coefficients' signs, so they may be passed
        instead.
        """
        if not self.network.directions:
            return draws
        signs = np.nan_to_num(free := self._signs)
        return xp.where(np.isnan(free), draws, signs * xp.maximum(signs * draws, 0))

    @cached
    def _signs(self) -> Floats:
        signs = np.full(self.draw_size, np.nan, np.float32)
        signs[: self.network.size] = self.network.signs()
        for term, (coefficients, _, _) in zip(self.others, self.places, strict=True):
            signs[self.rest_start :][coefficients] = term.signs()
        return signs

    def design(self, x: Features) -> Features:
        """Return the design matrix: the numeric features, followed by each term's basis."""
        if self.numbers is None:
            return x
        (features, whitening, *_), held = self.numbers, self.numbers.held(x)
        numbers = held[..., features, :] if whitening is None else snap(whitening[features] @ held)
        bases = (term.basis(held if term.holds else x) for term in self.others)
        blanks = np.zeros((*x.shape[:-2], self.number_count - len(features), x.shape[-1]))
        return np.concatenate([numbers, blanks, *bases], axis=-2)

    def prepared(self, rest: Tensor) -> list[Any]:
        """Return, for each term but the network, what can be computed from a draw alone."""
        each = zip(self.others, self.places, strict=True)
        return [term.prepared(rest[..., slices[0]]) for term, slices in each]

    def parts(self, prepared: list[Any], design: Features) -> tuple[Features, Cells]:
        """Return the network's inputs, and the sum of the other terms' contributions."""
        numbers, features, added, noises = design[..., : self.number_count, :], [], 0.0, []
        for term, coefficients, (_, _, lines) in zip(
            self.others, prepared, self.places, strict=True
        ):
            values = term(coefficients, design[..., lines, :], numbers)
            features += [values[..., : term.feeds, :]] * bool(term.feeds)
            added = added + values[..., term.feeds : term.feeds + term.outputs, :]
            noises += [values[..., -term.noises :, :]] if term.noises else []
        added = xp.concatenate([added, *noises], axis=-2) if noises else added
        if not features:
            return numbers, added
        shape = *features[0].shape[:-2], self.number_count - self.bent, design.shape[-1]
        inputs = xp.concatenate([*features, np.zeros(shape, np.float32)], axis=-2)
        others = self.network.inputs - self.number_count
        blanks = np.zeros((*numbers.shape[:-2], others, shape[-1]), np.float32)
        first, later = numbers[..., : self.bent, :], numbers[..., self.bent :, :]
        return inputs + xp.concatenate([first, blanks, later], axis=-2), added

    def evaluate(self, weights: Weights, prepared: list[Any], design: Features) -> Cells:
        """Return the sum of all terms: the main outputs, followed by the side outputs."""
        inputs, added = self.parts(prepared, design)
        return self.plus(self.network(weights, None, inputs), added)

    def plus(self, last: Cells, added: Cells) -> Cells:
        """Add the other terms to the network's main outputs, and to side outputs that they have."""
        count = np.shape(added)[-2] if np.ndim(added) > 1 else 0
        count = max(count, self.network.outputs)
        return xp.concatenate([last[..., :count, :] + added, last[..., count:, :]], axis=-2)

    def bounded(self, values: Cells, units: Units) -> Cells:
        """Return the main outputs clipped to `output_bound`, if there is one."""
        if self.output_bound is None:
            return values
        return self.likelihood.clip(values, self.output_bound, units)


class Member(NamedTuple):
    """One model of the ensemble, with its draws in float32. Members differ in their activation."""

    model: Model
    draws: Draws

    def settled(self, rng: np.random.Generator) -> "Member":
        """Return a copy after each term's final Gibbs step (see `Term.settle`)."""
        draws = self.draws.copy()
        rest = draws[..., self.model.rest_start :]
        for term, (coefficients, scales, _) in zip(
            self.model.others, self.model.places, strict=True
        ):
            term.settle(rest[..., coefficients], rest[..., scales], rng)
        return Member(self.model, draws)
