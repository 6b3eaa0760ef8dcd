"""The columns as they were at fit, and any later table as arrays."""
