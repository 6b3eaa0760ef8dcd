"""The verdict on a fit, and the figures behind it."""
