"""Terms for categories, groups and texts: an embedding for the network, and additive effects."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from dubito.common.array_api import anywhere
from dubito.common.arrays import Features, Floats, Tensor
from dubito.common.specs import hidden
from dubito.data.columns.base import GUESSES
from dubito.data.columns.text import Text
from dubito.data.inputs import SEEDS
from dubito.data.schema import Schema
from dubito.model.priors.scales import LogNormal, Run, Scaling
from dubito.model.terms.base import Lookup, Term

_EMBEDDING, _EFFECT = LogNormal(0.4, 0.7), LogNormal(0.1, 1.0)
_EMBEDDING_SIZE = 2  # the number of features that each term gives to the network
_INTERCEPT_SD = LogNormal(0.3, 1.2)
_TEXT_EMBEDDING, _TEXT_EFFECT = LogNormal(0.2, 1.2), LogNormal(0.1, 1.5)
_TAIL = 0.05  # the `Run.tail` of the effects of levels and words, so that a few can be large


@dataclass(frozen=True)
class Category(Lookup):
    """A categorical feature: each level has an embedding, and an effect on each output.

    For a label that is new in prediction, the draws cycle through the known levels.
    """

    _: KW_ONLY
    feeds: int = _EMBEDDING_SIZE  # type: ignore[misc]

    new_sd = 0.7

    def bound(self, schema: Schema) -> Self:
        return replace(self, size=schema.coded_features[0][self.feature])

    def scaling(self) -> Scaling:
        scales = [_EMBEDDING] * self.feeds + [self._on_outputs(_EFFECT)] * self.outputs
        tails = [0.0] * self.feeds + [_TAIL] * self.outputs
        runs = [Run(np.ones(self.size), k, tail=tail) for k, tail in enumerate(tails)]
        return Scaling(runs, [*scales])


def categories(schema: Schema, feeding: bool) -> list[Category]:
    """Return a term for each categorical feature, with an embedding if `feeding`.

    Entry 0 is no level, and k levels span only k - 1 dimensions, which caps the embedding's size.
    """
    return [
        Category(feature, size, feeds=feeding * min(_EMBEDDING_SIZE, size - 2))
        for feature, size in schema.coded_features[0].items()
    ]


@dataclass(frozen=True)
class Group(Lookup):
    """Random effects: each group has an intercept for each output, and an embedding.

    Through the embedding a group can have its own slopes and its own noise. Each kind of effect has
    a learned sd. A new group's effects are fresh draws from their prior, which its rows share. The
    first `spare` entries stand for new groups, and their intercepts are fixed at 0.
    """

    rank: int = 0  # its index among the grouping columns

    _: KW_ONLY
    feeds: int = 0  # type: ignore[misc]
    spare: int = hidden(1)

    def bound(self, schema: Schema) -> Self:
        return replace(self, size=schema.coded_features[1][self.feature] + self.spare - 1)

    def basis(self, x: Features) -> Features:
        return np.clip(np.rint(x[..., self.feature, None, :]) + self.spare - 1, 0, self.size - 1)

    def scaling(self) -> Scaling:
        scales = [_EMBEDDING] * self.feeds + [self._on_outputs(_INTERCEPT_SD)] * self.outputs
        is_known = np.arange(self.size) >= self.spare
        runs = [Run(1.0 * (is_known | (k < self.feeds)), k) for k in range(len(scales))]
        return Scaling(runs, [*scales])

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """Return the intercepts of new groups, as stratified draws from their prior.

        Over the draws, an intercept takes each normal quantile once, in an order that the group's
        seed sets. So it is independent of other groups' intercepts, and adds little Monte Carlo
        error.
        """
        if not anywhere(is_new := basis < self.spare):
            return None
        quantiles = ndtri((np.arange(len(scales)) + 0.5) / len(scales))
        quantiles = np.tile(quantiles / (quantiles.std() or 1), (self.outputs, 1)).T
        seeds, which = np.unique(fields[SEEDS][self.rank], return_inverse=True)
        each = [np.random.default_rng(abs(int(seed))).permuted(quantiles, axis=0) for seed in seeds]
        return is_new * (scales[:, self.feeds :, None] * np.stack(each, -1)[..., which])

    def settle(self, coefficients: Floats, scales: Floats, rng: np.random.Generator) -> None:
        """Redraw the intercepts' sd, and the embeddings of new groups, by Gibbs steps.

        The sd mixes slowly under the sampler when groups are large, so it is drawn from its full
        conditional on a grid. The embeddings are stratified draws from their prior.
        """
        tables = self.prepared(coefficients)
        prior, count = self._on_outputs(_INTERCEPT_SD), self.size - self.spare
        squares = np.sum(tables[..., self.feeds :, :] ** 2.0, -1, keepdims=True)
        log_sds = np.log(squares / count + 1e-30) / 2 + np.linspace(-8, 8, 201) / count**0.5
        log_density = -count * log_sds - squares / 2 * np.exp(-2 * log_sds)
        log_density -= ((log_sds - np.log(prior.median)) / prior.sd) ** 2 / 2
        picks = np.argmax(log_density + rng.gumbel(size=log_density.shape), axis=-1, keepdims=True)
        scales[..., self.feeds :] = np.exp(np.take_along_axis(log_sds, picks, -1)[..., 0])
        spare = tables[..., : self.feeds, : self.spare]
        probabilities = (rng.random(spare.shape).argsort() + rng.random(spare.shape)) / self.spare
        spare[:] = scales[..., : self.feeds, None] * ndtri(probabilities)


def groups(schema: Schema, feeding: bool) -> list[Group]:
    """Return a random-effects term for each grouping column, with an embedding if `feeding`."""
    feeds, spare = (_EMBEDDING_SIZE, GUESSES) if feeding else (0, 1)
    return [
        Group(feature, size + spare - 1, rank, feeds=feeds, spare=spare)
        for rank, (feature, size) in enumerate(schema.coded_features[1].items())
    ]


@dataclass(frozen=True)
class Words(Term):
    """A text column: a linear embedding of its features, and a linear effect on each output.

    Each has a learned scale, so that uninformative text is shrunk away.
    """

    feature: int = hidden(compare=False)  # the index of its column's first feature
    _: KW_ONLY
    lines: int = 1  # type: ignore[misc]
    feeds: int = _EMBEDDING_SIZE  # type: ignore[misc]

    def basis(self, x: Features) -> Features:
        return x[..., self.feature : self.feature + self.lines, :]

    def scaling(self) -> Scaling:
        scales = [_TEXT_EMBEDDING] * self.feeds + [self._on_outputs(_TEXT_EFFECT)] * self.outputs
        runs = [Run(np.ones(self.lines), k, tail=_TAIL) for k in range(len(scales))]
        return Scaling(runs, [*scales])


def words(schema: Schema, feeding: bool) -> list[Words]:
    """Return a term for each text column, with an embedding if `feeding`."""
    return [
        Words(features.start, lines=len(column.sd), feeds=feeding * _EMBEDDING_SIZE)
        for column, features in schema.of_kind(Text)
    ]
