"""Machine code for the gradient and for large batches of predictions."""
