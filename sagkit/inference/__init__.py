"""Inference: retrieve examples, draft, and search for a better candidate. Nothing here knows a run folder."""
