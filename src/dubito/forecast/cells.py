"""What the filter observes: one value for each bin of time and each series."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints


class Cells(NamedTuple):
    """One output's. The latest times have a bin each, and earlier ones share ever wider bins."""

    times: Floats  # (bins,)
    widths: Floats
    values: Floats  # (bins, draws, series)
    precision: Floats  # (bins, series); 0 where there is no row
    within: Floats  # (2, bins, series): the rows' scatter in a cell, and what noise would give

    def of_series(self, series: Ints) -> "Cells":
        return Cells(self.times, self.widths, *(own[..., series] for own in self[2:]))

    def joined(self, other: "Cells") -> "Cells":
        """The cells of both. The other may know more series, and share times with these."""
        times, bins = np.unique(np.append(self.times, other.times), return_inverse=True)
        widths = np.zeros(len(times))
        sums = [np.zeros((len(times), *own.shape[1:])) for own in other[2:4]]
        within = np.zeros((2, *sums[1].shape))
        for own, at in zip((self, other), np.split(bins, [len(self.times)]), strict=True):
            series = slice(own.precision.shape[1])
            widths[at] = own.widths
            sums[0][at, :, series] += own.values * own.precision[:, None]
            sums[1][at, series] += own.precision
            within[:, at, series] += own.within
        values = sums[0] / np.maximum(sums[1], 1e-30)[:, None]
        return Cells(times, widths, values.astype(np.float32), sums[1], within)

    def of_bins(self, bins: slice) -> "Cells":
        return Cells._make([*(own[bins] for own in self[:4]), self.within[:, bins]])

    def pooled(self, parents: Ints) -> "Cells":
        """The mean of the series of each parent, which is less sure where some are absent."""
        member = 1.0 * (parents[:, None] == np.arange(parents.max() + 1))
        seen, values = self.precision > 0, self.values.mean(axis=1)
        noise = seen / np.maximum(self.precision, 1e-300)
        count = seen @ member
        gaps = values - (values * seen @ member / np.maximum(count, 1))[:, parents]
        apart = np.sum(seen * gaps**2) / max(1, np.sum(np.maximum(count - 1, 0)))
        apart = max(0, apart - np.median(noise[seen])) if seen.any() else 0
        weight = seen / (noise + apart + 1e-300)
        weight /= np.maximum(weight @ member, 1e-300)[:, parents]
        variance = (weight**2 * (noise + apart)) @ member - apart / member.sum(axis=0)
        variance = np.maximum(variance, weight**2 * noise @ member)
        pooled = self.values @ (weight[..., None] * member).astype(np.float32)
        precision = (count > 0) / (variance + 1e-300)
        return Cells(self.times, self.widths, pooled, precision, np.zeros((2, *count.shape)))
