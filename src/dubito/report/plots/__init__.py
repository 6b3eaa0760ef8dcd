"""The figures. `dubito.plots` exports them."""

from dubito.common.installed import require

require("Drawing figures", "matplotlib")
