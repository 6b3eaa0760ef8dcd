"""What a target's values alone show: whole numbers, ends, and points at which rows pile up."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from dubito.common.arrays import Floats
from dubito.core.table.bounds import ABOVE, BELOW, BETWEEN, EXACT

Range = tuple[float, float]
OPEN: Range = (-np.inf, np.inf)

_LEAST_PILE, _LEAST_PILE_AT_ZERO = 0.05, 0.01  # shares of the rows
_LEAST_PILED_ROWS = 3
_LEAST_ON_LAST = 0.02, 8  # the share and the rows on the last whole number that show an end
_LEAST_EXACT = 5
_PILE_HEIGHT = 5  # times the values next to it
_PASSING = 5e-4  # the chance of a new row above 100, from which that end matters
_FINE = 20  # the sd above which whole numbers are as good as continuous


class Survey(NamedTuple):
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
    def of(cls, y: Floats, stated: Range | None) -> "Survey":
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
    ) -> "Survey":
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
