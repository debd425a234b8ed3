"""Differential testing: recording a function's behaviour on generated inputs, and comparing another's with it."""
