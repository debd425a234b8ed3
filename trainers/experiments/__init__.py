"""Experiments: grids of training runs, and the grids that sagkit ships."""
