"""Samplers. Each knows a log density on a flat vector, and nothing of networks."""
