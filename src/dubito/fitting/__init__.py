"""From arguments and a table to a fitted model, and from that to an updated one."""

from dubito.common.installed import require

require("Fitting", "jax", "optax")
