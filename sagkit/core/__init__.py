"""Errors, settings, records, storage, progress, plugins and processes."""
