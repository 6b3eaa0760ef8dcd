"""Distributions of an observation given one draw: the interface, and those that families share."""
