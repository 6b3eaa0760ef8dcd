"""Whether sampling worked, judged on predictions, since weights are not identified."""
