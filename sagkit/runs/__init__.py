"""Training runs on disk: writing, loading, evaluating and comparing them."""
