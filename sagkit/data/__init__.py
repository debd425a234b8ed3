"""Rows, file readers, the dataset folder and the catalogue."""
