"""Batched generation, and the generate-review-regenerate loop."""
