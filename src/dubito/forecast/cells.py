"""The Kalman filter's observations: one value for each bin of time and each series."""

from typing import NamedTuple

import numpy as np

from dubito.common.arrays import Floats, Ints


class Cells(NamedTuple):
    """The observations of one output, where a cell is one series in one bin of time.

    The latest times have a bin each, and earlier ones share ever wider bins. `precision` is 0 in a
    cell with no row. `within` holds the rows' weighted sum of squares about their cell's mean, and
    its expectation under the likelihood's noise.
    """

    times: Floats  # (bins,)
    widths: Floats
    values: Floats  # (bins, draws, series)
    precision: Floats  # (bins, series)
    within: Floats  # (2, bins, series)

    def of_series(self, series: Ints) -> "Cells":
        return Cells(self.times, self.widths, *(part[..., series] for part in self[2:]))

    def joined(self, other: "Cells") -> "Cells":
        """Merge two sets of cells. The other may have more series, and share times with these."""
        times, bins = np.unique(np.append(self.times, other.times), return_inverse=True)
        widths = np.zeros(len(times))
        sums = [np.zeros((len(times), *part.shape[1:])) for part in other[2:4]]
        within = np.zeros((2, *sums[1].shape))
        for cells, at in zip((self, other), np.split(bins, [len(self.times)]), strict=True):
            series = slice(cells.precision.shape[1])
            widths[at] = cells.widths
            sums[0][at, :, series] += cells.values * cells.precision[:, None]
            sums[1][at, series] += cells.precision
            within[:, at, series] += cells.within
        values = sums[0] / np.maximum(sums[1], 1e-30)[:, None]
        return Cells(times, widths, values.astype(np.float32), sums[1], within)

    def of_bins(self, bins: slice) -> "Cells":
        return Cells._make([*(part[bins] for part in self[:4]), self.within[:, bins]])

    def pooled(self, parents: Ints) -> "Cells":
        """Average the series of each parent, allowing for the variance between those present."""
        member = 1.0 * (parents[:, None] == np.arange(parents.max() + 1))
        seen, values = self.precision > 0, self.values.mean(axis=1)
        noise = seen / np.maximum(self.precision, 1e-300)
        count = seen @ member
        deviations = values - (values * seen @ member / np.maximum(count, 1))[:, parents]
        between = np.sum(seen * deviations**2) / max(1, np.sum(np.maximum(count - 1, 0)))
        between = max(0, between - np.median(noise[seen])) if seen.any() else 0
        weight = seen / (noise + between + 1e-300)
        weight /= np.maximum(weight @ member, 1e-300)[:, parents]
        variance = (weight**2 * (noise + between)) @ member - between / member.sum(axis=0)
        variance = np.maximum(variance, weight**2 * noise @ member)
        pooled = self.values @ (weight[..., None] * member).astype(np.float32)
        precision = (count > 0) / (variance + 1e-300)
        return Cells(self.times, self.widths, pooled, precision, np.zeros((2, *count.shape)))
