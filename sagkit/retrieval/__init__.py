"""BM25, dense and hybrid retrieval of similar training rows."""
