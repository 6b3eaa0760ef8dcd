"""Draws, their predictive distribution, and the model file."""
