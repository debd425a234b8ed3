"""`SagkitError`, the exception for user errors, and helpers for its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class SagkitError(Exception):
    """Bad input, a bad setting or a missing resource. The message names the cause and what to do."""


def choices(name: str, known: Iterable[str]) -> str:
    """Suggest the nearest known name for a misspelt one, or else list them all."""
    names = sorted(known)
    near = get_close_matches(name, names, n=1, cutoff=0.75)
    return f"Did you mean {near[0]}?" if near else f"Choose from: {', '.join(names)}."


def reason(error: BaseException) -> str:
    """Shorten another library's error to fit inside one of our messages."""
    lines = str(error).strip().splitlines()
    return lines[0][:300].rstrip(".") if lines else type(error).__name__
