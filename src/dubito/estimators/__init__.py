"""The scikit-learn face: arguments in, a fitted posterior out."""
