"""Judging one program by its row's tests or database."""
