"""The guards, tried only on files and a loopback server that these tests make."""

import json
import os
import shutil
import signal
import sys
import time
from contextlib import suppress

import psutil
import pytest

from sagkit import Execution, SagkitError, score


@pytest.fixture
def judged(needs):
    """The verdict and its detail for a program that should print `ok`."""
    needs("bwrap")

    def run(code, language="python", **settings):
        tests = [[{"input": "", "output": "ok"}]]
        result = score([code], None, language=language, tests=tests, execute=Execution(**settings))
        return "{verdict}: {detail}".format(**result["execution"]["verdicts"][0][0])

    return run


def test_no_network(judged, server):
    code = f"import urllib.request as r; print(r.urlopen('{server.url}/page').read().decode())"
    server.pages["/page"] = (b"ok", {})
    assert judged(code).startswith("runtime_error")
    assert server.requests == []
    assert judged(code, unsafe_no_sandbox=True) == "passed: "


def test_no_sight_of_files_or_environment(judged, tmp_path, monkeypatch):
    secret = tmp_path / "secret.h"
    secret.write_text('"ok"')
    monkeypatch.setenv("MY_TOKEN", "secret")
    monkeypatch.chdir(tmp_path)
    code = f"""
import glob, os
assert not os.listdir() and not any(map(os.path.exists, {[str(secret), __file__, pytest.__file__]}))
for name in glob.glob("/proc/[0-9]*/environ"):
    assert not os.access(name, os.R_OK) or b"MY_TOKEN" not in open(name, "rb").read()
assert len(glob.glob("/proc/[0-9]*")) == 2 and "CapEff:\\t0000000000000000" in open("/proc/self/status").read()
print("ok")"""
    assert judged(code) == "passed: "


def test_the_compiler_is_in_the_sandbox_too(judged, needs, tmp_path):
    needs("g++")
    (tmp_path / "secret.h").write_text('"ok"')
    code = f'#include <cstdio>\nint main() {{ puts(\n#include "{tmp_path}/secret.h"\n); }}'
    assert judged(code, "cpp").startswith("compile_error")
    assert judged(code, "cpp", unsafe_no_sandbox=True) == "passed: "


def test_only_a_scratch_folder_is_writable_and_it_is_bounded(judged, tmp_path):
    code = f"""
import os
assert not any(os.access(folder, os.W_OK) for folder in ["/", "/build", "/dev", "/usr/lib", {sys.base_prefix!r}])
try:
    for number in range(40):
        with open(str(number), "wb") as file:
            file.write(bytes(10_000_000))
except OSError:
    print("ok")"""
    assert judged(code) == "passed: "
    judged(f"import os; os.makedirs('{tmp_path}', exist_ok=True); open('{tmp_path}/mark', 'w')")
    assert list(tmp_path.iterdir()) == []


def test_memory_is_capped_in_one_process_and_over_several(judged):
    assert judged("x = b'1' * 300_000_000; print('ok')", memory=128) == "runtime_error: over the memory limit"
    code = "import os, time\nos.fork(); os.fork()\nx = b'1' * 80_000_000\ntime.sleep(5); print('ok')"
    assert judged(code, memory=128) == "runtime_error: over the memory limit"


def test_memory_that_is_never_touched_is_free(judged, needs):
    needs("g++")
    assert judged("import mmap; x = mmap.mmap(-1, 2**31); print('ok')", memory=128) == "passed: "
    code = (
        '#include <cstdio>\nvolatile char a[1 << 30];int main() { for (int i = 0; i < %s; i++) a[i] = 1; puts("ok"); }'
    )
    assert judged(code % "9", "cpp", memory=128) == "passed: "
    assert judged(code % "1 << 30", "cpp", memory=128) == "runtime_error: over the memory limit"


@pytest.mark.parametrize(
    ("leave", "look"),
    [
        ("import math; math.pi = 3", "import math; assert math.pi > 3"),
        ("open('/tmp/mark', 'w')", "assert not os.listdir('/tmp')"),
        ("open('/dev/shm/mark', 'w')", "assert not os.listdir('/dev/shm')"),
        (
            "os.fork() or (os.setsid(), os.execvp('sleep', ['sleep', '9']))",
            "assert len(glob.glob('/proc/[0-9]*')) == 2",
        ),
        ("os.setpriority(os.PRIO_PROCESS, 1, 19)", f"assert os.nice(0) == {os.nice(0)}"),
        ("ctypes.CDLL(None).shmget(7, 64, 0o1666)", "assert ctypes.CDLL(None).shmget(7, 64, 0) == -1"),
        ("os.kill(1, 19)", "pass"),
    ],
)
def test_nothing_is_carried_from_one_program_to_the_next(needs, leave, look):
    needs("bwrap")
    programs = [f"import ctypes, glob, os\n{code}\nprint('ok')" for code in (leave, look)]
    result = score(
        [programs], None, language="python", tests=[[{"input": "", "output": "ok"}]], execute=Execution(jobs=1)
    )
    assert result["execution"]["passed"] == 2


def test_a_program_cannot_open_the_server(judged):
    code = "try:\n    open('/proc/1/mem', 'rb')\nexcept PermissionError:\n    print('ok')"
    assert judged(code) == "passed: "


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_every_child_at_once_and_leaves_no_folder(needs, tmp_path, number):
    needs("bwrap")
    code = "import os; os.fork(); os.execvp('sleep', ['sleep', '600'])"
    rows = [{"prediction": f"{code} # {row}", "tests": ["assert f() == 1"]} for row in range(9)]
    (tmp_path / "p.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    (scratch := tmp_path / "scratch").mkdir()
    flags = ["--predictions", tmp_path / "p.jsonl", "--language=python", "--execute", "--timeout=300"]
    command = psutil.Popen(
        [sys.executable, "-m", "sagkit", "score", *flags],
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    children = []
    while not any(child.name() == "sleep" for child in children):
        assert command.poll() is None
        time.sleep(0.2)
        with suppress(psutil.NoSuchProcess):
            children = [child for child in command.children(recursive=True) if child.name() == "sleep"]
    command.send_signal(number)
    assert command.wait(60) == 128 + number
    assert psutil.wait_procs(children, timeout=10)[1] == []
    assert list(scratch.iterdir()) == []


def test_output_is_capped(judged):
    assert judged("for _ in range(50_000): print('x' * 100)", output=1) == "runtime_error: over the output limit"


def test_processes_are_capped_and_none_outlives_its_program(judged):
    code = """
import os
try:
    for number in range(100):
        if not os.fork():
            os.setsid()
            os.execvp("sleep", ["sleep", "27.1828"])
except BlockingIOError:
    print("ok")"""
    assert judged(code, processes=32) == "passed: "
    left = [found for found in psutil.process_iter(["cmdline"]) if found.info["cmdline"] == ["sleep", "27.1828"]]
    assert psutil.wait_procs(left, timeout=5)[1] == []


def test_sleeping_is_a_timeout(judged):
    assert judged("import time; time.sleep(60)", timeout=0.5) == "timeout: over the time limit"


def test_without_a_working_sandbox_nothing_runs(tmp_path, monkeypatch, needs):
    needs("prlimit", "setpriv")
    for name in ("prlimit", "setpriv"):
        (tmp_path / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(tmp_path))
    code, options = f"open('{tmp_path}/ran', 'w')", {"language": "python", "tests": [["assert f() == 1"]]}
    with pytest.raises(SagkitError, match=r"install the package bubblewrap.*--unsafe-no-sandbox"):
        score([code], None, execute=Execution(), **options)
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho no namespaces >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    with pytest.raises(SagkitError, match="does not work here: no namespaces"):
        score([code], None, execute=Execution(), **options)
    assert not (tmp_path / "ran").exists()
    assert "unsandboxed" in score([code], None, execute=Execution(unsafe_no_sandbox=True), **options)["signature"]
    assert (tmp_path / "ran").exists()
