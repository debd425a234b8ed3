"""Retrievers, behind one protocol."""
