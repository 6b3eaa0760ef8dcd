"""What people look at: scores, figures and the HTML page."""
