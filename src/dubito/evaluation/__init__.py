"""Scores of fitted models, and the baselines that they are set beside."""
