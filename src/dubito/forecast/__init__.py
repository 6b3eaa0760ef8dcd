"""Forecasting: the time column, its terms, and the state-space component that extrapolates."""
