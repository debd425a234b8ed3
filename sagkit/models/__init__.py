"""Checkpoints, tokenizers, the generator and the reviewer."""
