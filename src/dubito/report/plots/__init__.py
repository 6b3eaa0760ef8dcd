"""These modules draw the figures that `dubito.plots` exports and the report shows."""

from dubito.common.installed import require

require("Drawing figures", "matplotlib")
