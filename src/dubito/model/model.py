"""A model is a list of terms, whose sum gives the parameters of a likelihood."""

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
    """The features that are no lookups. Those that a term bends come first."""

    features: Ints
    whitening: Floats | None = None  # (features, features), for numbers that move together
    limits: Floats | None = None  # (2, features), within which a time is held
    pace: Floats | None = None  # (2, features): 1 at that time; and how far other dates go with it

    def held(self, x: Features) -> Features:
        held = x if self.limits is None else np.clip(x, *self.limits[..., None])
        if self.pace is None:
            return held
        free, bound = (compressed(own, Date.fences, np.expm1) for own in (x, held))
        moved = free + self.pace[1][:, None] * (self.pace[:1] @ (bound - free))
        return np.where(self.pace[1][:, None] * x != 0, compressed(moved, Date.fences), held)


class Parameters(NamedTuple):
    """All that the likelihood depends on."""

    weights: Weights
    noise: Tensor  # (*draws, outputs, parameter_count)
    rest: Tensor  # the other terms': in sampling their coordinates, and in a draw their values


@dataclass(frozen=True)
class Model:
    """The network is the last term. Models that compare equal share compiled code.

    A draw is flat: the network's weights, its prior's extras, the likelihood's parameters, the
    other terms' coefficients, and their scales.
    """

    terms: tuple[Term, ...]
    likelihood: Likelihood
    output_bound: float | None = None
    # A mean and sd for each of the likelihood's parameters, in place of their own prior.
    noise_prior: tuple[tuple[float, float], ...] = ()
    numbers: Numbers | None = field(default=None, compare=False)  # None takes all features

    @property
    def network(self) -> Network:
        return self.terms[-1]  # type: ignore[return-value]

    @property
    def others(self) -> tuple[Term, ...]:
        return self.terms[:-1]

    @property
    def prior(self) -> Prior:
        """Of the network."""
        return self.network.prior

    def with_network(self, **changes: Any) -> "Model":
        return replace(self, terms=(*self.others, replace(self.network, **changes)))

    @cached
    def scaling(self) -> Scaling:
        """The prior of the other terms."""
        return Scaling.joined([term.scaling() for term in self.others])

    @cached
    def places(self) -> list[tuple[slice, slice, slice]]:
        """Of each other term's coefficients and scales in the `rest`, and its basis in a design."""
        scalings = [term.scaling() for term in self.others]
        coefficients = [int(own.lengths.sum()) for own in scalings]
        ends = (
            accumulate(coefficients, initial=0),
            accumulate((len(own.scales) for own in scalings), initial=sum(coefficients)),
            accumulate((term.lines for term in self.others), initial=self.number_count),
        )
        return list(zip(*(starmap(slice, pairwise(own)) for own in ends), strict=True))

    @cached
    def number_count(self) -> int:
        return self.network.inputs - sum(term.feeds for term in self.others) + self.bent

    @cached
    def bent(self) -> int:
        """How many of the network's first inputs are a number plus a term's feature."""
        return sum(term.bends for term in self.others)

    @property
    def noise_shape(self) -> tuple[int, int]:
        return self.network.outputs // self.likelihood.main_outputs, self.likelihood.parameter_count

    @cached
    def rest_start(self) -> int:
        return self.network.size + self.prior.extras + math.prod(self.noise_shape)

    @cached
    def draw_size(self) -> int:
        return self.rest_start + self.scaling.size

    def unpack(self, draws: Tensor) -> Parameters:
        noise = draws[..., self.network.size + self.prior.extras : self.rest_start]
        noise = noise.reshape(*draws.shape[:-1], *self.noise_shape)
        return Parameters(self.network.unflatten(draws), noise, draws[..., self.rest_start :])

    def draw_from_prior(self, rng: np.random.Generator, size: int) -> Floats:
        noise = self.likelihood.draw_parameters(rng, (size, self.noise_shape[0])).reshape(size, -1)
        weights = self.prior.draw(self.network, rng, size)
        rest = self.scaling.values(self.scaling.draw(rng, size))
        return np.asarray(self.directed(np.hstack([weights, noise, rest])))

    def directed(self, draws: Tensor) -> Tensor:
        """With each coefficient of the wrong sign at 0. A term's coordinates may stand for them."""
        if not self.network.directions:
            return draws
        signs = np.nan_to_num(free := self._signs)
        return xp.where(np.isnan(free), draws, signs * xp.maximum(signs * draws, 0))

    @cached
    def _signs(self) -> Floats:
        signs = np.full(self.draw_size, np.nan, np.float32)
        signs[: self.network.size] = self.network.signs()
        for term, (own, _, _) in zip(self.others, self.places, strict=True):
            signs[self.rest_start :][own] = term.signs()
        return signs

    def design(self, x: Features) -> Features:
        """From a table's features to the numbers, and then each term's basis."""
        if self.numbers is None:
            return x
        (features, whitening, *_), held = self.numbers, self.numbers.held(x)
        numbers = held[..., features, :] if whitening is None else snap(whitening[features] @ held)
        bases = (term.basis(held if term.holds else x) for term in self.others)
        blanks = np.zeros((*x.shape[:-2], self.number_count - len(features), x.shape[-1]))
        return np.concatenate([numbers, blanks, *bases], axis=-2)

    def prepared(self, rest: Tensor) -> list[Any]:
        """For each term but the network, all that follows from a draw alone."""
        each = zip(self.others, self.places, strict=True)
        return [term.prepared(rest[..., own[0]]) for term, own in each]

    def parts(self, prepared: list[Any], design: Features) -> tuple[Features, Cells]:
        """The network's inputs, and the sum of the other terms."""
        numbers, fed, added, noises = design[..., : self.number_count, :], [], 0.0, []
        for term, own, (_, _, lines) in zip(self.others, prepared, self.places, strict=True):
            found = term(own, design[..., lines, :], numbers)
            fed += [found[..., : term.feeds, :]] * bool(term.feeds)
            added = added + found[..., term.feeds : term.feeds + term.outputs, :]
            noises += [found[..., -term.noises :, :]] if term.noises else []
        added = xp.concatenate([added, *noises], axis=-2) if noises else added
        if not fed:
            return numbers, added
        shape = *fed[0].shape[:-2], self.number_count - self.bent, design.shape[-1]
        inputs = xp.concatenate([*fed, np.zeros(shape, np.float32)], axis=-2)
        others = self.network.inputs - self.number_count
        blanks = np.zeros((*numbers.shape[:-2], others, shape[-1]), np.float32)
        first, later = numbers[..., : self.bent, :], numbers[..., self.bent :, :]
        return inputs + xp.concatenate([first, blanks, later], axis=-2), added

    def evaluate(self, weights: Weights, prepared: list[Any], design: Features) -> Cells:
        """The outputs, and then the side outputs."""
        inputs, added = self.parts(prepared, design)
        return self.plus(self.network(weights, None, inputs), added)

    def plus(self, last: Cells, added: Cells) -> Cells:
        """Add to the first outputs: the main ones, and any side outputs that `added` has."""
        count = np.shape(added)[-2] if np.ndim(added) > 1 else 0
        count = max(count, self.network.outputs)
        return xp.concatenate([last[..., :count, :] + added, last[..., count:, :]], axis=-2)

    def bounded(self, values: Cells, units: Units) -> Cells:
        if self.output_bound is None:
            return values
        return self.likelihood.clip(values, self.output_bound, units)


class Member(NamedTuple):
    """One model of the ensemble, with its draws in float32. Members differ in their activation."""

    model: Model
    draws: Draws

    def settled(self, rng: np.random.Generator) -> "Member":
        draws = self.draws.copy()
        rest = draws[..., self.model.rest_start :]
        for term, (own, scales, _) in zip(self.model.others, self.model.places, strict=True):
            term.settle(rest[..., own], rest[..., scales], rng)
        return Member(self.model, draws)
