"""Setting up a run from a method's name, a recipe, settings and data."""
