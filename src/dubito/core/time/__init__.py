"""Rows in time: when each lies, and where the outputs go after the last of them."""
