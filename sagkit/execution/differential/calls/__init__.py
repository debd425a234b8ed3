"""Calling functions in the sandbox: the protocol, the probes, and a test harness for each language."""
