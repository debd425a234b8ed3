"""A script for the sandbox: loads a Python program, then runs the assertions that stdin gives.

Its verdict line starts with a nonce from stdin, so that a program which exits early does not pass.
"""

import json
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType


def main() -> None:
    order = json.load(sys.stdin)
    verdict, result = "passed", os.dup(1)
    # Not named __main__, so that a demonstration under the usual guard does not run.
    module = sys.modules["answer"] = ModuleType("answer")
    try:
        exec(compile(Path(sys.argv[1]).read_bytes(), "main.py", "exec"), vars(module))
        for test in order["tests"]:
            exec(compile(test, "<test>", "exec"), vars(module))
    except BaseException as error:
        in_test = traceback.extract_tb(error.__traceback__)[-1].filename == "<test>"
        verdict = "wrong_answer" if isinstance(error, AssertionError) and in_test else "runtime_error"
        os.write(2, f"\n{type(error).__name__}: {error}\n".encode(errors="replace"))
    os.write(result, f"\n{order['mark']} {verdict}\n".encode())
    os._exit(0)


if __name__ == "__main__":
    main()
