"""Turning a crash or an exceeded limit into a verdict, with its error message and line."""

import re

from sagkit.execution.sandbox.process import ProcessResult
from sagkit.execution.verdicts import Verdict


def error_line(text: str) -> str:
    lines = [line.strip() for line in text[:2000].splitlines() + text[-2000:].splitlines() if line.strip()]
    errors = (line for line in lines if re.search(r"(rror|xception)\b", line))
    return next(errors, lines[-1] if lines else "")[:200]


def line_in(text: str) -> int | None:
    """The last line of the program that a compiler's message or a traceback names."""
    lines = re.findall(r'(?:main\.py", line |\w\.(?:cpp|java|js|rb):|\w\.cs\()(\d{1,9})', text)
    return int(lines[-1]) if lines else None


def run_failure(ended: ProcessResult) -> Verdict | None:
    if ended.over:
        return Verdict("timeout" if ended.over == "time" else "runtime_error", f"over the {ended.over} limit")
    detail = error_line(ended.stderr) or f"exit {ended.status}"
    return Verdict("runtime_error", detail, at_line=line_in(ended.stderr[-2000:])) if ended.status else None
