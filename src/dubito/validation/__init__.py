"""Score a fit on rows that it has not seen, and recalibrate it."""
