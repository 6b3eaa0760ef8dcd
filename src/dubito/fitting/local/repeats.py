"""Learn how much a row's outcome tells of another row with exactly the same inputs."""

import numpy as np

from dubito.common.arrays import Floats
from dubito.data.hashing import digest_bits, short_digest
from dubito.fitting.local.residuals import Linearised
from dubito.prediction.local import Repeats, variance_left

_CONCENTRATIONS = 2.0 ** np.arange(-5, 6)
_LOG_SD = 1.5  # of the concentration's log-normal prior, whose median is 1
_LEAST_GAIN = 2.0  # in nats
_ERRORS = 1.0  # standard errors of the gain that are put down to chance


class _Cells:
    """The rows, grouped by their inputs. Each row stands for so many `copies`."""

    def __init__(self, rows: Linearised, copies: Floats, bits: int) -> None:
        keys = short_digest(rows.inputs.values, bits)
        self.keys, self.first, self.labels = np.unique(keys, return_index=True, return_inverse=True)
        self.rows, self.copies = rows, copies * rows.weight.all(axis=0)
        self.counts: Floats = np.bincount(self.labels, self.copies).astype(float)
        self.totals = np.array([np.bincount(self.labels, self.copies * e) for e in rows.errors])

    def concentration(self) -> float | None:
        """Return the α that predicts each row best from the others of its cell, if any helps."""
        rows, others = self.rows, self.counts[self.labels] - 1
        told = (self.totals[:, self.labels] - rows.errors) * (others > 0)

        def losses(concentration: float) -> Floats:
            changes = told / (concentration + np.maximum(others, 0))
            if rows.classifies:
                return -np.log(np.sum(rows.outcomes * (rows.mean + changes), axis=0) + 1e-9)
            return np.sum(((rows.errors - changes) / rows.sd) ** 2, axis=0) / 2

        plain = losses(np.inf)
        gains = [
            np.bincount(self.labels, self.copies * (plain - losses(float(a))))
            for a in _CONCENTRATIONS
        ]
        totals = np.sum(gains, axis=1) - (np.log(_CONCENTRATIONS) / _LOG_SD) ** 2 / 2
        best = int(np.argmax(totals))
        is_real = totals[best] > _LEAST_GAIN + _ERRORS * np.linalg.norm(gains[best])
        return float(_CONCENTRATIONS[best]) if is_real else None

    def repeats(self, concentration: float, bits: int) -> Repeats:
        changes = self.totals / (concentration + self.counts)
        factors = variance_left(concentration, self.counts)[self.labels]
        changes = changes[:, self.labels] - self.rows.drift_with_noise(factors)
        shifts = self.rows.shifts_for(changes)[:, self.first]
        return _packed(self.keys, shifts, self.counts, np.array([concentration, bits]))


def learn_repeats(rows: Linearised, copies: Floats) -> Repeats | None:
    """Return the table of repeated rows, or None where repeats tell no more than the model does."""
    cells = _Cells(rows, copies, bits := digest_bits(len(copies)))
    concentration = cells.concentration() if cells.counts.max() > 1 else None
    return None if concentration is None else cells.repeats(concentration, bits)


def with_new_rows(old: Repeats, rows: Linearised, copies: Floats) -> Repeats:
    """Return the table with an update's rows in it. A cell that both have pools their shifts."""
    concentration, bits = old.settings
    new = _Cells(rows, copies, int(bits)).repeats(concentration, int(bits))
    keys, labels = np.unique(np.append(old.keys, new.keys), return_inverse=True)
    each = np.append(old.counts, new.counts)
    counts, weighted = np.bincount(labels, each), np.hstack([old.shifts, new.shifts])
    totals = np.array([np.bincount(labels, line * (concentration + each)) for line in weighted])
    return _packed(keys, totals / (concentration + counts), counts, old.settings)


def _packed(keys: np.ndarray, shifts: Floats, counts: np.ndarray, settings: Floats) -> Repeats:
    return Repeats(keys.astype("i4"), shifts.astype("f4"), counts.astype("f4"), settings)
