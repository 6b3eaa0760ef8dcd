"""The input stage: learned tables, which a row looks up once for each column.

A number has a curve over its quantiles: a sum of hat functions on dyadic intervals (a Schauder
basis), whose coefficients are heavy-tailed and shrink with the interval. That is a Besov prior, so
a curve can jump where the data insist, and is next to nothing where they do not. A category has an
entry for each level. Both are added to the network's inputs, and straight to its outputs. A group
has an entry that is added to the outputs alone.
"""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dubito.common.arrays import Floats, Tensor
from dubito.common.caching import cached
from dubito.model.priors.scales import LogNormal
from dubito.model.scaling import Run, Scaling
from dubito.model.shapes import Cells, Features
from dubito.model.special import namespace

# The scales of a number's two curves, of a category's two kinds of entry, and of a group's effect.
_WARP, _CURVE = LogNormal(0.04, 1.5), LogNormal(0.025, 1.5)
_EMBEDDING, _EFFECT = LogNormal(0.4, 0.7), LogNormal(0.1, 1.0)
_GROUP = LogNormal(0.3, 1.2)
_LOGIT_GAIN = 2.0
_DETAIL = LogNormal(1.0, 0.6)  # of the coarse levels together, and of each finer one
_TAIL, _DECAY, _COARSE_LEVELS = 0.15, 0.1, 3
# Powers of the number of curves, which share their prior's variance: the fine levels more strictly.
_COARSE_SHARE, _FINE_SHARE = 0.5, 1.25


class Strip(NamedTuple):
    """One table. Its values are added to a feature, or else to an output."""

    lookup: int
    size: int
    is_curve: bool
    feature: int | None
    output: int | None


@dataclass(frozen=True)
class Stage:
    """A shape; it holds no numbers.

    The features end with a place for each lookup: the curves', the categories', the groups'. A
    curve's place runs from 0 to its number of intervals, and the others' are whole. The network's
    first inputs are the curves' numbers, and then `width` blanks for each category.
    """

    outputs: int = 1
    curves: tuple[int, ...] = ()  # each one's intervals, a power of two
    levels: tuple[int, ...] = ()  # each category's entries
    width: int = 1
    groups: tuple[int, ...] = ()  # the first entry of each is 0, and stands for a new group
    logits: bool = False

    @property
    def lookups(self) -> int:
        return len(self.curves) + len(self.levels) + len(self.groups)

    @property
    def fed(self) -> int:
        """How many of the network's inputs it adds to."""
        return len(self.curves) + self.width * len(self.levels)

    @cached
    def strips(self) -> list[Strip]:
        widths = [1] * len(self.curves) + [self.width] * len(self.levels) + [0] * len(self.groups)
        strips, firsts = [], list(accumulate(widths, initial=0))
        for lookup, size in enumerate((*self.curves, *self.levels, *self.groups)):
            own = lookup, size, lookup < len(self.curves)
            strips += [Strip(*own, k, None) for k in range(firsts[lookup], firsts[lookup + 1])]
            strips += [Strip(*own, None, k) for k in range(self.outputs)]
        return strips

    @cached
    def starts(self) -> list[int]:
        """Of each strip's values in a draw; the last is that of the scales, which lead with the
        strips' own.
        """
        return list(accumulate((strip.size for strip in self.strips), initial=0))

    @cached
    def scaling(self) -> Scaling:
        scaling = Scaling(scales=list(map(self._scale, self.strips)))
        for own, strip in enumerate(self.strips):
            if not strip.is_curve:
                factors = np.ones(strip.size)
                factors[0] = not self.is_group(strip)
                scaling.runs.append(Run(factors, own))
                continue
            level = np.log2(np.maximum(np.arange(strip.size), 1)).astype(int)
            cuts = 2 ** np.arange(_COARSE_LEVELS, level[-1] + 1)
            share = np.where(level < _COARSE_LEVELS, _COARSE_SHARE, _FINE_SHARE)
            for factors in np.split(2.0 ** (-_DECAY * level) / len(self.curves) ** share, cuts):
                scaling.runs.append(Run(factors, own, scaling.add(_DETAIL)[0], tail=_TAIL))
        return scaling

    @cached
    def size(self) -> int:
        """Of its coordinates, which are all standard normal, and of its part of a draw."""
        return self.scaling.size

    def is_group(self, strip: Strip) -> bool:
        return strip.lookup >= self.lookups - len(self.groups)

    def spreads(self, values: Floats) -> Float[np.ndarray, "draws groups outputs"]:
        """The sd of the groups' effects."""
        last = self.starts[-1] + len(self.strips)
        own = values[:, last - len(self.groups) * self.outputs : last]
        return own.reshape(len(values), len(self.groups), self.outputs)

    def with_fresh_spreads(self, values: Floats, rng: np.random.Generator) -> Floats:
        """A Gibbs step. Where groups are large, their effects hold a sampler's spread in place."""
        values = values.copy()
        for own, (strip, start) in enumerate(zip(self.strips, self.starts, strict=False)):
            if self.is_group(strip):
                prior, count = self._scale(strip), strip.size - 1
                squares = np.sum(values[:, start : start + strip.size] ** 2.0, 1, keepdims=True)
                logs = np.log(squares / count + 1e-30) / 2 + np.linspace(-8, 8, 201) / count**0.5
                fit = -count * logs - squares / 2 * np.exp(-2 * logs)
                fit -= ((logs - np.log(prior.median)) / prior.sd) ** 2 / 2
                picks = np.argmax(fit + rng.gumbel(size=fit.shape), axis=1)
                values[:, self.starts[-1] + own] = np.exp(logs[np.arange(len(logs)), picks])
        return values

    def _scale(self, strip: Strip) -> LogNormal:
        if strip.output is None:
            return _WARP if strip.is_curve else _EMBEDDING
        scale = _CURVE if strip.is_curve else _GROUP if self.is_group(strip) else _EFFECT
        return LogNormal(scale.median * _LOGIT_GAIN**self.logits, scale.sd)

    def __call__(self, values: Float[Tensor, "*draws size"], x: Features) -> tuple[Features, Cells]:
        """The network's inputs, and what is added to its outputs."""
        xp, count = namespace(values, x), x.shape[-2] - self.lookups
        if not self.lookups:
            return x, 0.0
        zero = xp.zeros((*values.shape[:-1], x.shape[-1]), values.dtype)
        fed, added = [zero] * self.fed, [zero] * self.outputs
        for strip, start in zip(self.strips, self.starts, strict=False):
            own, place = values[..., start : start + strip.size], x[..., count + strip.lookup, :]
            index = xp.broadcast_to(place.astype(int), zero.shape)
            if strip.is_curve:
                left, rise = (xp.take_along_axis(part, index, -1) for part in _intervals(own))
                found = left + (place - index) * rise
            else:
                found = xp.take_along_axis(own, index, -1)
            target, at = (fed, strip.feature) if strip.output is None else (added, strip.output)
            target[at] = target[at] + found  # type: ignore[index]
        inputs = x[..., :count, :]
        if fed:
            padding = [(0, 0)] * (zero.ndim - 1) + [(0, count - self.fed), (0, 0)]
            inputs = inputs + xp.pad(xp.stack(fed, axis=-2), padding)
        return inputs, xp.stack(added, axis=-2)


def _intervals(coefficients: Tensor) -> tuple[Tensor, Tensor]:
    """A curve's value at the left of each interval, and its rise over it.

    The first coefficient tilts the whole curve. Each of the others lifts an interval's midpoint.
    """
    xp, shape = namespace(coefficients), (*coefficients.shape[:-1], -1)
    left, rise = -coefficients[..., :1], 2 * coefficients[..., :1]
    while (count := left.shape[-1]) < coefficients.shape[-1]:
        first = rise / 2 + coefficients[..., count : 2 * count]
        left = xp.stack([left, left + first], axis=-1).reshape(shape)
        rise = xp.stack([first, rise - first], axis=-1).reshape(shape)
    return left, rise
