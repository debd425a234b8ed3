"""Inference: retrieve examples, generate a draft, and search for a better candidate."""
