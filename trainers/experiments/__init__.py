"""Grids of runs, and the ones that sagkit ships."""
