"""Reviewers: token-level error detectors that predict which tokens of a draft are wrong."""
