"""Sampling a network's width."""
