"""Shards of a dataset: keeping the finished ones on disk, and running the others on workers."""
