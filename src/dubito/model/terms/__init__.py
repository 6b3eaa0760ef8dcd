"""The parts whose sum a model is. Each owns its basis, its prior and its reach beyond the data."""
