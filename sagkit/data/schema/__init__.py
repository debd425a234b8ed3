"""The row schema, and how a user's columns are mapped onto it."""
