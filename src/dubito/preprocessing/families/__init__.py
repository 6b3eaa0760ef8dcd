"""Choose each target's likelihood and range, before anything compiles."""
