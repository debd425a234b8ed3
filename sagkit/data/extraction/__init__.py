"""Turning source files into rows: each function, with the code that it needs to run alone. Nothing is run."""
