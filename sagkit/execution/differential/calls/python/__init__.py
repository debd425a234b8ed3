"""Loading Python code in its test harness."""
