"""The network of Kong and Kim's Theorem 1, lemma by lemma. `docs/construction.md` is its guide."""

from dubito.common.installed import require

require("The theory's construction", "jax")
