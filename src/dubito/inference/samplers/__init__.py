"""The samplers see only a log density on a flat vector, and know nothing of the model."""
