"""The run folder: writing it, loading it and evaluating it."""
