"""Building C# code with its test harness."""
