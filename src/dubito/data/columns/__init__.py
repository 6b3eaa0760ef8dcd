"""Fitted columns, which turn typed values into features."""
