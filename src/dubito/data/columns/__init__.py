"""Fitted columns: typed values to features."""
