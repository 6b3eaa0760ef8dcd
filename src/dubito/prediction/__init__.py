"""Draws, and their predictive distribution."""
