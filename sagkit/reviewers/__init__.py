"""What judges the tokens of a draft."""
