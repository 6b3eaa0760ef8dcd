"""The schema that a fit learns from its table, and the encoding of any later table as arrays."""
