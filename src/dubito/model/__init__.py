"""Network, prior and likelihood as one log density; the posterior; the predictive."""
