"""Code generators: encoder-decoder models, decoder-only models and inference servers."""
