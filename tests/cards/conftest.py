import json
import os
import shutil
import subprocess
import sys

import pytest
from loopback import running
from loopback_hub import WRITER, Hub

import sagkit

# The client reads its endpoint on import, so it runs in a process of its own. One process serves a test's every call.
WORKER = """
import contextlib, io, json, sys, traceback
import datasets
datasets.config.USE_PARQUET_EXPORT = False  # It would ask another host.
import sagkit
from sagkit.cli.app import main

for line in sys.stdin:
    asked, status = json.loads(line), 0
    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(err := io.StringIO()):
        try:
            sys.argv = ["sagkit", *asked]
            exec(asked, {"datasets": datasets, "sagkit": sagkit}) if isinstance(asked, str) else main()
        except SystemExit as stop:
            status = stop.code or 0
        except Exception:
            status = "crash"
            traceback.print_exc()
    print(json.dumps([status, out.getvalue(), err.getvalue()]), flush=True)
"""


class User:
    """Runs commands and Python against the loopback Hub, with the real client."""

    def __init__(self, hub, home):
        self.folder = home
        environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(home / "hf"),
            "HF_TOKEN": WRITER,
            "HF_HUB_DISABLE_XET": "1",
            "HF_UPDATE_DOWNLOAD_COUNTS": "0",
            "HF_HUB_DISABLE_TELEMETRY": "1",
        }
        self.process = subprocess.Popen(
            [sys.executable, "-c", WORKER], env=environment, cwd=home, stdin=-1, stdout=-1, text=True
        )

    def ask(self, request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        result = subprocess.CompletedProcess(request, *json.loads(self.process.stdout.readline()))
        assert result.returncode != "crash", result.stderr
        return result

    def python(self, code):
        return self.ask(code).stdout

    def token(self, token):
        self.python(f"import os; os.environ['HF_TOKEN'] = {token!r}")

    def runs(self, *arguments):
        result = self.ask(list(map(str, arguments)))
        assert result.returncode == 0, result.stderr
        return result

    def fails(self, *arguments):
        result = self.ask(list(map(str, arguments)))
        assert result.returncode == 1, result.stdout
        return result.stderr


@pytest.fixture(scope="session")
def _hub_and_user(tmp_path_factory):
    with running(Hub()) as hub:
        user = User(hub, tmp_path_factory.mktemp("user"))
        with user.process:
            yield hub, user


@pytest.fixture
def hub(_hub_and_user):
    hub = _hub_and_user[0]
    for state in (hub.repos, hub.blobs, hub.requests, hub.faults):
        state.clear()
    return hub


@pytest.fixture
def user(_hub_and_user, hub, tmp_path):
    user = _hub_and_user[1]
    user.token(WRITER)
    shutil.rmtree(user.folder / "hf" / "hub", ignore_errors=True)  # A cached file is never asked for.
    user.python(f"import os; os.chdir({str(tmp_path)!r})")
    return user


@pytest.fixture
def saved(pairs, tmp_path):
    """A dataset folder with all three splits, and drafts."""
    sagkit.save_data(sagkit.Review()(sagkit.Rag()(sagkit.load_data(pairs))), tmp_path / "saved")
    return tmp_path / "saved"


@pytest.fixture(scope="session")
def drafted(built_once):
    """Six sources and their drafts, in `drafts.jsonl`, and the datasets `verified` and `accepted`."""
    doubles = ["assert f(1) == 2", "assert f(3) == 6"]
    sources = {
        "double": ("", doubles, "MIT", ["x + 1", "x * 2", "x + x", "(x * 2)"]),
        "negate": ("", ["assert f(1) == -1"], "MIT", ["-x"]),
        "long" + "\nand more" * 12: ("", doubles, "GPL-3.0-only", ["y", "x +"]),
        "given": ("def f(n):\n    return 2 * n", doubles, None, ["x << 1"]),
        "untested": ("", None, None, ["x"]),
        "blank": ("", doubles, "MIT", [None]),
    }
    rows = [
        {"id": f"{source.split()[0]}#{number}", "source": source, "target": target, "tests": tests, "licence": licence}
        | {"path": "a.py" if licence else "b.py", "draft_model": "coder-1b"}
        | {"draft": f"def f(x):\n    return {body}" if body else ""}
        for source, (target, tests, licence, bodies) in sources.items()
        for number, body in enumerate(bodies, start=1)
    ]

    def build(folder):
        (folder / "drafts.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        verified = sagkit.Verify()(sagkit.load_data(folder / "drafts.jsonl", language="python"))
        sagkit.save_data(verified, folder / "verified")
        sagkit.save_data(sagkit.Accept()(verified), folder / "accepted")

    return built_once("drafted", build)
