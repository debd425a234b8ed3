"""Writing a tree of source files, and reading what `translate` made of it."""

import subprocess
import sys


def tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def printed(folder, code):
    """What Python prints, with `folder` on its path."""
    return subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, capture_output=True, text=True, check=True
    ).stdout.strip()


def statuses(result):
    return {function["name"]: function["status"] for file in result["files"] for function in file["functions"]}


def reasons(result):
    return [part["reason"] for file in result["files"] for part in file["untranslated"]]
