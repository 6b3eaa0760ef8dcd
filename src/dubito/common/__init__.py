"""This package holds small helpers that every layer may import."""
