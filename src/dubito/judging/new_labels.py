"""Labels that training never met, in an answer about many rows at once.

Each label stands for a known one, independently of the other new labels. The chances of the known
ones are drawn too (Rubin's Bayesian bootstrap), since what a label does on average is in doubt.
"""

import warnings
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats, Ints
from dubito.core.columns.base import GUESSES
from dubito.core.columns.category import Category
from dubito.core.table.inputs import Inputs
from dubito.core.table.schema import Schema
from dubito.io.cells.labels import NEW_LABEL, to_labels


class NewLabels(NamedTuple):
    """Of one column."""

    features: slice
    guesses: Floats
    levels: int  # that are known
    numbers: Ints  # of each row's new label, or -1

    def drawn(self, rng: np.random.Generator) -> Ints:
        """(versions, new labels): the guess that each takes."""
        chances = rng.dirichlet(np.full(GUESSES, self.levels / GUESSES), GUESSES)
        count = self.numbers.max() + 1
        return np.array([rng.choice(GUESSES, count, p=own) for own in chances], np.int8)


def new_labels(schema: Schema, frame: pd.DataFrame) -> list[NewLabels]:
    """`frame` is as the schema selects it. Groups have draws of their own."""
    found = []
    for column, own in schema.of_kind(Category):
        if column not in schema.groups:
            with warnings.catch_warnings(action="ignore"):  # encoding gives them
                is_new = column.parse(frame[column.name]) == NEW_LABEL
            if is_new.any():
                numbers = pd.factorize(to_labels(frame[column.name]).where(is_new))[0]
                guesses = column.guesses()
                features = slice(own.start, own.start + guesses.shape[1])
                found.append(NewLabels(features, guesses, len(column.levels), numbers))
    return found


def taken_for(inputs: Inputs, rows: Ints, labels: list[NewLabels], drawn: list[Ints]) -> Inputs:
    """Those rows, with guesses of their own."""
    if not labels or inputs.guesses is None:
        return inputs[rows]
    guesses = np.repeat(inputs.guesses[:, None], len(rows), axis=1)
    for own, picks in zip(labels, drawn, strict=True):
        is_new = (numbers := own.numbers[rows]) >= 0
        guesses[:, is_new, own.features] = own.guesses[picks[:, numbers[is_new]]]
    return replace(inputs[rows], guesses=guesses)
