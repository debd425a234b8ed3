"""Running one command within limits on time, memory, processes and output."""

import math
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Literal, NamedTuple

import psutil

from sagkit.execution.isolation import MIB

_POLL_SECONDS = 0.05


class Limits(NamedTuple):
    """Sizes are in MiB. A virtual machine asks for `spare` more than it uses."""

    seconds: float
    memory: int
    processes: int
    output: int
    spare: int = 0
    stack: int = 8

    def command(self) -> list[str]:
        """The kernel's limits, which hold for each process. `run` watches the totals."""
        sizes = {"data": self.memory + self.spare, "fsize": self.output + 1, "stack": self.stack, "core": 0}
        counts = {"nproc": self.processes, "nofile": 256, "cpu": math.ceil(self.seconds * self.processes)}
        values = {name: size * MIB for name, size in sizes.items()} | counts
        return ["prlimit", *(f"--{name}={value}" for name, value in values.items()), "--"]


class ProcessResult(NamedTuple):
    status: int
    stdout: str
    stderr: str
    over: Literal["time", "memory", "processes", "output"] | None


def _process_tree(process: subprocess.Popen[bytes]) -> list[psutil.Process]:
    with suppress(psutil.Error):
        first = psutil.Process(process.pid)
        return [first, *first.children(recursive=True)]
    return []


def _resident(tree: Sequence[psutil.Process]) -> int:
    total = 0
    for member in tree:
        with suppress(psutil.Error):
            total += member.memory_info().rss
    return total


def _written(files: Sequence[IO[bytes]]) -> int:
    return max(os.fstat(file.fileno()).st_size for file in files)


def _watch(
    process: subprocess.Popen[bytes], files: Sequence[IO[bytes]], limits: Limits
) -> Literal["time", "memory", "processes", "output"] | None:
    deadline = time.monotonic() + limits.seconds
    while True:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
        if _written(files) > limits.output * MIB:
            return "output"
        if process.returncode is not None:
            return None
        if time.monotonic() > deadline:
            return "time"
        tree = _process_tree(process)
        if len(tree) > limits.processes + 2:  # Two are bubblewrap's own.
            return "processes"
        if _resident(tree) > (limits.memory + limits.spare // 4) * MIB:
            return "memory"


def _kill(process: subprocess.Popen[bytes]) -> None:
    # In the sandbox, the death of its first process takes all the others with it.
    for member in _process_tree(process) if process.returncode is None else ():
        with suppress(psutil.Error):
            member.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run(
    command: Sequence[str], stdin: str, limits: Limits, environment: Mapping[str, str], folder: Path
) -> ProcessResult:
    """The streams are nameless files, so that a program can neither block on a pipe nor fill our memory."""
    with ExitStack() as stack:
        given, *outputs = files = [stack.enter_context(TemporaryFile()) for _ in range(3)]
        for file in files:
            os.fchmod(file.fileno(), 0o666)  # The program may be another user, and open /dev/stdin.
        given.write(stdin.encode())
        given.seek(0)
        process = subprocess.Popen(
            command,
            stdin=given,
            stdout=outputs[0],
            stderr=outputs[1],
            env=environment,
            cwd=folder,
            start_new_session=True,
        )
        try:
            over = _watch(process, outputs, limits)
        finally:
            _kill(process)
        stdout, stderr = (os.pread(file.fileno(), limits.output * MIB, 0).decode(errors="replace") for file in outputs)
    return ProcessResult(process.returncode, stdout, stderr, over)
