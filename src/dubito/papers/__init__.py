"""The papers: rates, the construction, the studies."""
