"""Examine a training table before sampling: duplicates, outliers, clusters and the likelihood."""
