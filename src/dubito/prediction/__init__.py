"""The posterior draws of a fit, and their posterior predictive distribution."""
