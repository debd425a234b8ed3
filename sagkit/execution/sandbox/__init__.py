"""Compiling and running untrusted programs in isolation, within limits."""
