"""Choose the next experiments."""
