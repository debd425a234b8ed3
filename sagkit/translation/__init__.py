"""Code translation of whole source trees with a trained model, with a status for each function."""
