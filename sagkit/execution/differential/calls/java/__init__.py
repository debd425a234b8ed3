"""Building Java code with its test harness."""
