"""Retrievers, behind one interface."""
