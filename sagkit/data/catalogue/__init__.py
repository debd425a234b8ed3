"""The catalogue of benchmarks that can be loaded by name, such as `conala` and `humaneval`."""
