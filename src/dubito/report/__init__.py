"""Scores, cross-validation, figures and the HTML report."""
