"""Inference methods with their settings, to pass as an estimator's `method`."""

from dubito.model.methods import MAMS, MCLMC, NUTS, PSGLD, SGHMC, SGLD, VI, Annealed, Tempering

__all__ = ["MAMS", "MCLMC", "NUTS", "PSGLD", "SGHMC", "SGLD", "VI", "Annealed", "Tempering"]
