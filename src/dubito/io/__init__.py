"""This package reads files into typed DataFrames, and writes DataFrames to files."""
