"""This package parses the raw cells of a column as numbers, dates or categories."""
