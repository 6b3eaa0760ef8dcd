"""The papers' experiments, and those that they leave open. `dubito study` runs them."""
