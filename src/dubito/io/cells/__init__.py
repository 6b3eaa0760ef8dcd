"""Raw cells to numbers, dates and labels."""
