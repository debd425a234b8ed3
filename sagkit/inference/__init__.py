"""Retrieve, draft, review, rewrite and select. Nothing here knows a folder or the Hub."""
