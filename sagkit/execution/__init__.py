"""Running generated code against tests, in a sandbox."""
