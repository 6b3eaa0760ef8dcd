"""A file to a DataFrame, and back."""
