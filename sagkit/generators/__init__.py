"""What writes code."""
