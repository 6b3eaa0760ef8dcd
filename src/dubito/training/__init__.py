"""What a training table shows before anything is sampled."""
