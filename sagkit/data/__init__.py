"""Datasets: the row schema, readers of users' files, the benchmark catalogue, splitting, and duplicate detection."""
