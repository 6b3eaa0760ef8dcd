"""Rows in time: the time column, its terms, the state-space component, and forecasts."""
