"""Generating, mutating and searching for the inputs of a function."""
