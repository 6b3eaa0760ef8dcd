"""What a training table shows before sampling: duplicates, outliers, clusters and the family."""
