"""The scikit-learn face: arguments in, a Recipe out, and calls handed to a Fitted."""
