"""From files and frames to the numbers a network takes."""
