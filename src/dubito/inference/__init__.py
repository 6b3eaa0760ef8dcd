"""From a model and data to draws: warm start, tuning, and the chunked loop over chains."""
