"""Readers of files, folders, archives, databases and Hub datasets."""
