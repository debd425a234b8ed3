"""The fork server and test harness for Python programs, which runs inside the sandbox. It imports nothing of sagkit.

Stdin is a socket, on which each job arrives as four descriptors. The server never reads them, so no child inherits
anything of an earlier job. A verdict line starts with the job's nonce, so a program that exits early has not passed.
"""

import contextlib
import ctypes
import gc
import marshal
import os
import signal
import socket
import sys
import traceback
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NoReturn

_PRELOADED = ("bisect", "collections", "functools", "heapq", "itertools", "json", "math", "re", "string", "typing")
_SCRATCH = ("/tmp", "/dev/shm", "/dev/mqueue")
_KERNEL_STATE = ("self/limits", "keys", "net/snmp", "net/snmp6", "sysvipc/shm", "sysvipc/sem", "sysvipc/msg")
_PR_SET_DUMPABLE = 4
# In the sandbox the server is init, which no program can signal.
_IS_INIT = os.getpid() == 1


def _traces() -> list[object]:
    """The state that a program could leave behind after its processes are killed."""
    found: list[object] = [os.getpriority(os.PRIO_PROCESS, 0), os.sched_getaffinity(0), os.sched_getscheduler(0)]
    for folder in _SCRATCH:
        found += [os.listdir(folder), (status := os.stat(folder)).st_mode, status.st_ctime_ns]  # noqa: PTH116, PTH208
    for name in _KERNEL_STATE:
        with contextlib.suppress(OSError), open(f"/proc/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            found.append(file.read(2**13))
    return found


def _serve() -> list[int]:
    """Fork for each job. This returns only in a child, with the job's file descriptors."""
    channel, prctl = socket.socket(fileno=0), ctypes.CDLL(None).prctl if _IS_INIT else lambda *_: 0
    prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0)  # Now no program can trace the server, or open its descriptors.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    for name in _PRELOADED:
        __import__(name)
    clean = _IS_INIT and _traces()
    gc.freeze()
    channel.send(b"ready")
    while job := socket.recv_fds(channel, 1, 4)[1]:
        if not (child := os.fork()):
            channel.detach()
            for number in range(3):
                os.dup2(job[number], number)
                os.close(job[number])
            prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            return job
        for descriptor in job:
            os.close(descriptor)
        while (ended := os.wait4(-1, 0))[0] != child:
            pass
        with contextlib.suppress(ProcessLookupError, ChildProcessError):
            while _IS_INIT:
                os.kill(-1, signal.SIGKILL)
                os.wait()
        peak = ended[2].ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        channel.send(marshal.dumps((os.waitstatus_to_exitcode(ended[1]), peak, _IS_INIT and _traces() == clean)))
    sys.exit()


def _finish(result: Any) -> None:
    """Await or exhaust what a test function returned."""
    if hasattr(result, "__await__"):
        result = __import__("asyncio").run(result)
    for _ in result if hasattr(result, "__next__") else ():
        pass
    if result is False:
        raise AssertionError("a test returned False")


def _run_class(kind: Any) -> None:
    """Run a `unittest.TestCase` or a pytest-style class."""
    unittest = sys.modules.get("unittest")
    if unittest and issubclass(kind, unittest.TestCase):
        unittest.defaultTestLoader.loadTestsFromTestCase(kind).run(result := unittest.TestResult())
        # Only a decorator may skip a test. A program that raises SkipTest has not passed it.
        marks = ((why, case, getattr(case, case.id().rpartition(".")[2], None)) for case, why in result.skipped)
        skipped = [why for why, *marked in marks if not any(hasattr(obj, "__unittest_skip_why__") for obj in marked)]
        for kind_of_error, reports in ((RuntimeError, result.errors), (AssertionError, result.failures)):
            if reports:
                raise kind_of_error(reports[0][1].strip().rpartition("\n")[2].removeprefix("AssertionError: "))
        if skipped or result.unexpectedSuccesses:
            raise AssertionError("a test was skipped, or passed where it should fail")
    elif kind.__name__.startswith("Test") or kind.__name__.endswith(("Test", "Tests")):
        for name in [name for name in dir(kind) if name.startswith("test")]:
            case = kind()
            if hasattr(case, "setup_method"):
                case.setup_method(*[getattr(case, name)][: case.setup_method.__code__.co_argcount - 1])
            _finish(getattr(case, name)())


def _is_from_tests(error: BaseException) -> bool:
    files = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
    return [name for name in files if name in ("<test>", "main.py")][-1:] != ["main.py"]


def _raise_failed_check() -> None:
    """In a handler that a test has for the program's errors, raise a failure of the test's own again."""
    if (error := sys.exception()) and _is_from_tests(error) and isinstance(error, AssertionError):
        raise error


def _place(error: BaseException | None, tests: list[CodeType]) -> str:
    """The failing test's number and the program's line, with 0 for one that is not known."""
    frames = [(frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__ if error else None)]
    numbers = [number for code, _ in frames for number, test in enumerate(tests, 1) if code is test]
    lines = [line for code, line in frames if code.co_filename == "main.py"]
    line = lines[-1] if lines else error.lineno if isinstance(error, SyntaxError) else 0
    return f"{numbers[0] if numbers else 0}:{line or 0}"


def _run_tests(program: CodeType, tests: list[CodeType], module: ModuleType) -> None:
    # The program is not named __main__, so that a demonstration under the usual guard does not run. The tests are.
    sys.modules.update(dict.fromkeys(("answer", "solution", "main"), module))
    exec(program, vars(module))
    pending: list[Any] = []
    vars(module).update(__name__="__main__", __uncalled_tests__=pending)
    vars(module).update(__finish_test__=_finish, __raise_failed_check__=_raise_failed_check)
    in_threads: list[BaseException] = []
    if any("threading" in test.co_names for test in tests):  # A thread's failure would only be printed.
        vars(__import__("threading"))["excepthook"] = lambda failure: in_threads.append(failure.exc_value)
    sys.modules["__main__"] = module
    for test in tests:
        try:
            exec(test, vars(module))
        except SystemExit as stop:
            if not _is_from_tests(stop):
                raise
            if stop.code:
                raise AssertionError(f"the tests exited with {stop.code}") from None
    for test in pending:
        _run_class(test) if isinstance(test, type) else _finish(test())
    if in_threads:
        raise in_threads[0]


def _run(order: int) -> None:
    with os.fdopen(order, "rb") as file:
        nonce, path, sources = marshal.loads(file.read())
    output, process = os.dup(1), os.getpid()
    tests = [compile(source, "<test>", "exec", dont_inherit=True) for source in sources]

    def report(verdict: str, error: BaseException | None = None) -> NoReturn:
        detail = type(error).__name__ if error else ""
        with contextlib.suppress(Exception):
            detail += f": {first_line}" if (first_line := str(error or "").strip().partition("\n")[0]) else ""
        if os.getpid() == process:
            os.write(output, f"\n{nonce} {verdict}@{_place(error, tests)} {detail[:200]}\n".encode(errors="replace"))
        os._exit(0)

    try:
        program = compile(Path(path).read_bytes(), "main.py", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        report("compile_error", error)
    module = ModuleType("answer" if tests else "__main__")
    module.__file__, sys.argv = path, [path]
    if not tests:
        os.close(output)
        sys.modules["__main__"] = module
        exec(program, vars(module))
        return  # The interpreter ends as usual: it joins threads and flushes.
    try:
        _run_tests(program, tests, module)
    except BaseException as error:
        report(
            "wrong_answer" if isinstance(error, AssertionError) and _is_from_tests(error) else "runtime_error", error
        )
    report("passed")


if __name__ == "__main__":
    _HARNESS = sys.modules[__name__]  # The program takes its name.
    _run(_serve()[3])
