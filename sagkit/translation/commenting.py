"""Comments in a translated file, written so that they cannot change how the file is read."""

import re

_MARK = "sagkit:"
_CONTROLS = re.compile(r"[\0-\x08\x0e-\x1f\x7f\ufeff]")
# Python takes a comment like this, on either of the first two lines, for the name of the file's encoding.
_ENCODING = re.compile(r"\A((?:.*\n)??[ \t\f]*#.*?coding)(?=[:=](?![ \t]*utf-8(?![-\w.])))")


def commented(text: str, language: str) -> str:
    """Comment out `text`, so that nothing in it can end the comment early or extend it."""
    sign = "#" if language == "python" else "//"
    # Java reads \u000a as a line break even here, and C++ joins a line that ends in a backslash to the next.
    text = re.sub(r"\\(?=u)", r"\\ ", text) if language == "java" else text
    lines = (_CONTROLS.sub(" ", f"{sign} {line}").rstrip() for line in text.splitlines() or [""])
    return "\n".join(f"{line} {sign}" if line.endswith(("\\", "??/")) and language == "cpp" else line for line in lines)


def noted(note: str, text: str, language: str) -> str:
    """A marked comment that says why `text` is not live code, and then has that text."""
    return commented(f"{_MARK} {note}\n{text}", language)


def as_read(text: str, language: str) -> str:
    """The text of a file that a compiler will read just as it stands here, once it is saved in UTF-8."""
    text = re.sub(r"\r\n?", "\n", text).lstrip("\ufeff\n").rstrip() + "\n"
    while language == "python" and _ENCODING.match(text):
        text = _ENCODING.sub(r"\1 ", text)
    return text
