"""Files to raw cells, and back."""
