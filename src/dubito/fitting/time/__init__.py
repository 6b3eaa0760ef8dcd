"""Learn where a model's outputs go after its last row."""
