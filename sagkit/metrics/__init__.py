"""Scoring protocols, CodeBLEU, pass@k and significance."""
