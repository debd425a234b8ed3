"""Running a subprocess within resource limits on time, memory, processes and output."""

import math
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event
from typing import IO, Any, Literal, NamedTuple

import psutil

from sagkit.execution.sandbox.isolation import MIB

POLL_SECONDS = 0.02
Over = Literal["time", "memory", "processes", "output"] | None


class Limits(NamedTuple):
    """Sizes are in MiB. `memory` is resident memory, as judges count it, and a runtime gets `spare` more for itself."""

    seconds: float
    memory: int
    processes: int
    output: int
    spare: int = 0
    stack: int = 8

    def command(self) -> list[str]:
        """A `prlimit` prefix for the per-process limits. `watch` enforces the totals, and memory."""
        sizes = {"fsize": self.output + 1, "stack": self.stack, "core": 0}
        counts = {"nproc": self.processes, "nofile": 256, "cpu": math.ceil(self.seconds * self.processes)}
        values = {name: size * MIB for name, size in sizes.items()} | counts
        return ["prlimit", *(f"--{name}={value}" for name, value in values.items()), "--"]


class ProcessResult(NamedTuple):
    status: int
    stdout: str
    stderr: str
    over: Over


class Launch(NamedTuple):
    command: Sequence[str]
    environment: Mapping[str, str]
    folder: Path


def _process_tree(pid: int) -> list[psutil.Process]:
    with suppress(psutil.Error):
        first = psutil.Process(pid)
        return [first, *first.children(recursive=True)]
    return []


def _resident(tree: Sequence[psutil.Process]) -> int:
    total = 0
    for member in tree:
        with suppress(psutil.Error):
            total += member.memory_info().rss
    return total


def watch(
    has_ended: Callable[[], bool], pid: int, outputs: Sequence[IO[bytes]], limits: Limits, cancelled: Event
) -> Over:
    """Poll until the program `has_ended`, which may wait `POLL_SECONDS`, or is over a limit."""
    deadline = time.monotonic() + limits.seconds
    while True:
        ended = has_ended()
        if max(os.fstat(file.fileno()).st_size for file in outputs) > limits.output * MIB:
            return "output"
        if ended:
            return None
        if time.monotonic() > deadline or cancelled.is_set():
            return "time"
        tree = _process_tree(pid)
        if len(tree) > limits.processes + 2:  # Two are the sandbox's own.
            return "processes"
        if _resident(tree) > (limits.memory + limits.spare) * MIB:
            return "memory"


def start(launch: Launch, streams: Sequence[Any]) -> subprocess.Popen[bytes]:
    stdin, stdout, stderr = streams
    command, env, cwd = launch
    return subprocess.Popen(
        command, stdin=stdin, stdout=stdout, stderr=stderr, env=env, cwd=cwd, start_new_session=True
    )


def kill(process: subprocess.Popen[bytes]) -> None:
    # In the sandbox, the death of its first process takes all the others with it.
    for member in _process_tree(process.pid) if process.returncode is None else ():
        with suppress(psutil.Error):
            member.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def anonymous_file(content: bytes = b"") -> IO[bytes]:
    """An in-memory file for a program's stream, so that it can neither block on a pipe nor fill our memory."""
    file = open(os.memfd_create("stream"), "r+b") if sys.platform == "linux" else TemporaryFile()  # noqa: PTH123, SIM115
    os.fchmod(file.fileno(), 0o666)  # The program may be another user, and open /dev/stdin.
    file.write(content)
    file.seek(0)
    return file


def read_output(file: IO[bytes], limits: Limits) -> str:
    size = min(os.fstat(file.fileno()).st_size, limits.output * MIB)
    return os.pread(file.fileno(), size, 0).decode(errors="replace")


def run(launch: Launch, stdin: str, limits: Limits, cancelled: Event) -> ProcessResult:
    with anonymous_file(stdin.encode()) as given, anonymous_file() as stdout, anonymous_file() as stderr:
        process = start(launch, [given, stdout, stderr])

        def has_ended() -> bool:
            with suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            return process.returncode is not None

        try:
            over = watch(has_ended, process.pid, [stdout, stderr], limits, cancelled)
        finally:
            kill(process)
        return ProcessResult(process.returncode, read_output(stdout, limits), read_output(stderr, limits), over)
