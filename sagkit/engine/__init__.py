"""sagkit's own forward pass, KV cache, speculative decoding and CUDA graphs. Private torch calls stay in here."""
