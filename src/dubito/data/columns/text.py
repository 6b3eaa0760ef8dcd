"""Free text, as the leading directions of its TF-IDF (latent semantic analysis).

Words, pairs of words and runs of two to four characters are hashed into a few thousand buckets,
each of which stands for countless texts. So it suits any language, and keeps no vocabulary.
"""

import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dubito.common.arrays import Floats
from dubito.common.caching import cached
from dubito.common.specs import hidden
from dubito.data.columns.base import GUESSES, Column, Encoded
from dubito.io.cells.interpret import blanked
from dubito.io.cells.parser import distinct_texts

_BUCKETS, _MOST_CHARACTERS = 2**13, 5000
_LEAST_DIRECTIONS, _MOST_DIRECTIONS, _MOST_CELLS = 16, 256, 10_000_000
_MOST_ROWS, _AT_A_TIME = 20_000, 10_000
_FOREIGN = 0.25  # A text is unknown if its features are shorter than this times the usual.
# This undoes what a word processor makes of quotes and hyphens.
_AS_TYPED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014", "''\"\"---")


@dataclass(frozen=True)
class Text(Column):
    """A free-text input. In training its features are uncorrelated, with a total variance of 1."""

    kind = "text"

    center: tuple[float, ...] = hidden()
    sd: tuple[float, ...] = hidden()
    rarity: bytes = hidden()  # Each bucket's inverse document frequency, in float16.
    directions: bytes = hidden()  # The singular vectors, (buckets, features), in float16.
    tags: bool = False  # True if only whole words count.

    @classmethod
    def fit(cls, name: str, labels: pd.Series) -> "Text | None":
        """Fit the column, or return None if the texts share nothing or do not differ."""
        from sklearn.utils.extmath import randomized_svd

        texts, tags = labels.dropna().to_numpy(object), are_tags(labels.dropna())
        counts = _counts(np.random.default_rng(0).permutation(texts)[:_MOST_ROWS], tags)
        rows, seen = counts.shape[0], np.bincount(counts.indices, minlength=_BUCKETS)
        rarity = np.float16(1 + np.log((1 + rows) / (1 + seen)))
        # What one row alone has would name that row, and tell nothing of another.
        shared = np.flatnonzero(seen > 1)
        most = np.clip(_MOST_CELLS // len(labels), _LEAST_DIRECTIONS, _MOST_DIRECTIONS)
        if not (size := int(min(most, rows // 3, len(shared), len(set(texts))))):
            return None
        weighed, directions = _weighed(counts, rarity)[:, shared], np.zeros((_BUCKETS, size))
        directions[shared] = randomized_svd(weighed, size, n_iter=2, random_state=0)[2].T
        if (spread := np.linalg.norm((weighed @ directions[shared]).std(axis=0))) < 1e-4:
            return None
        directions = (directions / spread).astype(np.float16)
        scores = weighed @ directions[shared].astype(float)
        moments = tuple(scores.mean(axis=0).tolist()), tuple(scores.std(axis=0).tolist())
        missing, arrays = len(labels) - len(texts), (rarity.tobytes(), directions.tobytes())
        return cls(name, len(labels), missing, *moments, *arrays, tags)

    @cached
    def _arrays(self) -> tuple[Floats, Floats]:
        arrays = (
            np.frombuffer(part, "<f2").astype(float) for part in (self.rarity, self.directions)
        )
        return next(arrays), next(arrays).reshape(_BUCKETS, -1)

    def parse(self, values: pd.Series) -> Floats:
        """Return the features, (rows, features), which are NaN where there is no text."""
        rows, distinct = distinct_texts(blanked(values, self.parser.missing))
        texts, (rarity, directions) = np.array(distinct, object), self._arrays
        parts = np.array_split(texts, 1 + len(texts) // _AT_A_TIME)
        scores = np.vstack(
            [_weighed(_counts(part, self.tags), rarity) @ directions for part in parts]
        )
        return np.where((texts == "")[:, None], np.nan, scores - self.center)[rows]

    def encoded(self, parsed: Floats) -> Encoded:
        """Return the features. A text that has almost nothing of the training texts is imputed."""
        encoding = self._with_indicator(parsed, np.isnan(parsed[:, 0]))
        usual = np.hypot(1, np.linalg.norm(self.center))
        is_foreign = np.linalg.norm(parsed + self.center, axis=1) < _FOREIGN * usual
        return encoding._replace(unknown=np.maximum(encoding.unknown, is_foreign))

    def _features(self, parsed: Floats) -> Floats:
        return parsed

    def guesses(self) -> Floats:
        return self._guesses

    def typical_features(self, count: int) -> Floats:
        """Return so many rows of typical features, with as many missing as in training."""
        features = np.resize(self._guesses, (count, len(self.sd)))
        features[: round(count * self.missing / self.rows)] = np.nan
        return self.encoded(features).features

    @cached
    def _guesses(self) -> Floats:
        drawn = np.random.default_rng(0).normal(size=(GUESSES, len(self.sd)))
        return np.asarray((drawn - drawn.mean(axis=0)) * self.sd)


def are_tags(labels: pd.Series) -> bool:
    """Return whether the labels are lists such as "pool|garden", whichever sign joins the items.

    Tags recur in other combinations, which the parts of a code or a login do not.
    """
    lists = pd.Series(labels.unique()[:_AT_A_TIME], dtype=object)
    words, joints = (lists.str.findall(pattern).explode() for pattern in (r"[^\W_]+", r"[\W_]+"))
    is_odd = ~words.duplicated(keep=False) | words.fillna("").str.isdigit()
    are_joined = (joints.dropna() != " ").mean() > 1 / 3
    return bool(are_joined and is_odd.groupby(level=0).any().mean() < 0.5)


def _counts(texts: Any, tags: bool) -> Any:
    """Return the texts' hashed term frequencies, as a sparse matrix."""
    from sklearn.feature_extraction.text import HashingVectorizer

    texts = [unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS]) for text in texts]
    texts = [text.translate(_AS_TYPED) for text in texts]
    plain = {"n_features": _BUCKETS, "norm": None, "alternate_sign": False}
    if tags:
        return HashingVectorizer(token_pattern=r"[^\W_]+", binary=True, **plain).transform(texts)
    runs = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), **plain)
    words = HashingVectorizer(ngram_range=(1, 2), **plain)
    return (runs.transform(texts) + 2 * words.transform(texts)).log1p()


def _weighed(counts: Any, rarity: Any) -> Any:
    """Return the TF-IDF rows, each of length 1."""
    from sklearn.preprocessing import normalize

    return normalize(counts.multiply(np.asarray(rarity, float)).tocsr())
