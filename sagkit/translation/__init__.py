"""Translating a user's files with a run, and saying which parts to trust."""
