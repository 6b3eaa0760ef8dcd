"""From a log density to draws: warm start, tuning, the chunked loop, and the verdict."""
