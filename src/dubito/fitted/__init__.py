"""All that works without the training rows: draws, predictions, explanations, model files."""
