"""Checkpoints, tokenizers, scratch models and devices."""
