"""Questions put to a fitted model: checks, scores, explanations and proposals."""
