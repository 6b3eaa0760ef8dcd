"""A DataFrame to the arrays that a network takes, with the schema."""
