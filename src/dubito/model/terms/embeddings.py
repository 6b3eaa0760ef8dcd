"""Categories, groups and texts: each gives the network a few features, and adds to each output."""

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
_FEATURES = 2  # that each gives to the network
_SPREAD = LogNormal(0.3, 1.2)
_TEXT_EMBEDDING, _TEXT_EFFECT = LogNormal(0.2, 1.2), LogNormal(0.1, 1.5)
_TAIL = 0.05  # of the effects of levels and words, so that one of them can stand far out


@dataclass(frozen=True)
class Category(Lookup):
    """A category: each level has a few features for the network, and an effect on each output.

    Beyond the data, the draws take a new label for each of the known ones in turn.
    """

    _: KW_ONLY
    feeds: int = _FEATURES  # type: ignore[misc]

    new_sd = 0.7

    def bound(self, schema: Schema) -> Self:
        return replace(self, size=schema.coded_features[0][self.feature])

    def scaling(self) -> Scaling:
        scales = [_EMBEDDING] * self.feeds + [self._on_outputs(_EFFECT)] * self.outputs
        tails = [0.0] * self.feeds + [_TAIL] * self.outputs
        runs = [Run(np.ones(self.size), k, tail=tail) for k, tail in enumerate(tails)]
        return Scaling(runs, [*scales])


def categories(schema: Schema, feeding: bool) -> list[Category]:
    """So many levels differ in one direction less, and entry 0 is no level."""
    return [
        Category(feature, size, feeds=feeding * min(_FEATURES, size - 2))
        for feature, size in schema.coded_features[0].items()
    ]


@dataclass(frozen=True)
class Group(Lookup):
    """Random effects: each group has an intercept for each output, and features for the network.

    Through those features a group can have its own slopes and its own noise. Each kind of effect
    has a learned sd. A new group's effects are fresh draws from their prior, which its rows share.
    The first `spare` entries stand for new groups. Their intercepts are held at 0.
    """

    rank: int = 0  # among the groupings

    _: KW_ONLY
    feeds: int = 0  # type: ignore[misc]
    spare: int = hidden(1)

    def bound(self, schema: Schema) -> Self:
        return replace(self, size=schema.coded_features[1][self.feature] + self.spare - 1)

    def basis(self, x: Features) -> Features:
        return np.clip(np.rint(x[..., self.feature, None, :]) + self.spare - 1, 0, self.size - 1)

    def scaling(self) -> Scaling:
        scales = [_EMBEDDING] * self.feeds + [self._on_outputs(_SPREAD)] * self.outputs
        is_known = np.arange(self.size) >= self.spare
        runs = [Run(1.0 * (is_known | (k < self.feeds)), k) for k in range(len(scales))]
        return Scaling(runs, [*scales])

    def beyond(self, scales: Floats, basis: Features, fields: dict[str, Floats]) -> Tensor:
        """Over the draws, an intercept takes each normal quantile once, in its seed's order.

        So it is independent of the other groups', and adds little Monte Carlo error.
        """
        if not anywhere(is_new := basis < self.spare):
            return None
        levels = ndtri((np.arange(len(scales)) + 0.5) / len(scales))
        levels = np.tile(levels / (levels.std() or 1), (self.outputs, 1)).T
        seeds, which = np.unique(fields[SEEDS][self.rank], return_inverse=True)
        each = [np.random.default_rng(abs(int(seed))).permuted(levels, axis=0) for seed in seeds]
        return is_new * (scales[:, self.feeds :, None] * np.stack(each, -1)[..., which])

    def settle(self, coefficients: Floats, scales: Floats, rng: np.random.Generator) -> None:
        """Gibbs steps: for the intercepts' sd, which large groups hold in place under a sampler,
        and for the spare entries' features, which are stratified draws from their prior.
        """
        tables = self.prepared(coefficients)
        prior, count = self._on_outputs(_SPREAD), self.size - self.spare
        squares = np.sum(tables[..., self.feeds :, :] ** 2.0, -1, keepdims=True)
        logs = np.log(squares / count + 1e-30) / 2 + np.linspace(-8, 8, 201) / count**0.5
        fit = -count * logs - squares / 2 * np.exp(-2 * logs)
        fit -= ((logs - np.log(prior.median)) / prior.sd) ** 2 / 2
        picks = np.argmax(fit + rng.gumbel(size=fit.shape), axis=-1, keepdims=True)
        scales[..., self.feeds :] = np.exp(np.take_along_axis(logs, picks, -1)[..., 0])
        spare = tables[..., : self.feeds, : self.spare]
        levels = (rng.random(spare.shape).argsort() + rng.random(spare.shape)) / self.spare
        spare[:] = scales[..., : self.feeds, None] * ndtri(levels)


def groups(schema: Schema, feeding: bool) -> list[Group]:
    feeds, spare = (_FEATURES, GUESSES) if feeding else (0, 1)
    return [
        Group(feature, size + spare - 1, rank, feeds=feeds, spare=spare)
        for rank, (feature, size) in enumerate(schema.coded_features[1].items())
    ]


@dataclass(frozen=True)
class Words(Term):
    """A text: a few mixtures of its features for the network, and an effect on each output.

    Each has a learned scale, so text that tells nothing is shrunk away.
    """

    feature: int = hidden(compare=False)  # its column's first, in the table
    _: KW_ONLY
    lines: int = 1  # type: ignore[misc]
    feeds: int = _FEATURES  # type: ignore[misc]

    def basis(self, x: Features) -> Features:
        return x[..., self.feature : self.feature + self.lines, :]

    def scaling(self) -> Scaling:
        scales = [_TEXT_EMBEDDING] * self.feeds + [self._on_outputs(_TEXT_EFFECT)] * self.outputs
        runs = [Run(np.ones(self.lines), k, tail=_TAIL) for k in range(len(scales))]
        return Scaling(runs, [*scales])


def words(schema: Schema, feeding: bool) -> list[Words]:
    return [
        Words(own.start, lines=len(column.sd), feeds=feeding * _FEATURES)
        for column, own in schema.of_kind(Text)
    ]
