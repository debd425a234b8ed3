"""The benchmarks that sagkit knows by name."""
