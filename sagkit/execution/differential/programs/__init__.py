"""Differential testing of whole programs, which read standard input."""
