"""Fit the local term to the residuals of a posterior."""
