"""Draw from a log posterior: the warm start, tuning, sampling and the stopping rule."""
