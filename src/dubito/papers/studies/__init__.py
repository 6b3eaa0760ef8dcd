"""The papers' experiments, and those that they leave open. `dubito study` runs them."""

from dubito.common.installed import require

require("A study", "jax", "matplotlib")
