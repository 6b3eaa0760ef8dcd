"""Questions put to a fitted model: contributions, dependence, effects, totals and drift."""
