"""Fixtures for every test folder: small datasets, trained runs, the command line and a loopback server."""

import gc
import json
import os
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from loopback import serving

os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import datasets

import sagkit
from sagkit.core.errors import SagkitError
from sagkit.languages.table import LANGUAGES

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Training runs the garbage collector after each stage, which would otherwise walk every imported module."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Tests neither read nor fill the user's cache, unless `SAGKIT_CACHE` names one."""
    os.environ.setdefault("SAGKIT_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def built_once(tmp_path_factory):
    """`built_once(name, build)` returns a folder that `build(folder)` has filled, once for all xdist workers.

    The name must be unique in the suite, and tests must leave the folder unchanged.
    """
    root = tmp_path_factory.getbasetemp()
    root = (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "built"
    root.mkdir(exist_ok=True)

    def get(name, build):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)  # A build that failed may have left files.
                folder.mkdir()
                build(folder)
                done.touch()
        return folder

    return get


@pytest.fixture(scope="session")
def trained_once(built_once):
    """`trained_once(name, method, data, **options)` is `train`, done once for all xdist workers."""

    def get(name, *arguments, **options):
        from sagkit.trainers import train

        return sagkit.load_run(built_once(name, lambda folder: train(*arguments, output=folder, **options)))

    return get


@pytest.fixture(scope="session")
def shared():
    """The real benchmarks' files."""
    if not os.environ.get("SAGKIT_SHARED"):
        pytest.skip("SAGKIT_SHARED does not name a folder with the real benchmarks")
    return Path(os.environ["SAGKIT_SHARED"]).resolve() / "data"


@pytest.fixture(scope="session")
def conala(shared):
    return sagkit.load_data("conala", from_folder=shared / "conala")


@pytest.fixture(scope="session")
def hearthstone(shared):
    return sagkit.load_data("hearthstone", from_folder=shared / "hearthstone")


@pytest.fixture(scope="session")
def pretrained():
    """Loads a generator from the Hub. Offline, the test is skipped, except in CI."""

    def load(name, *rows, **options):
        try:
            return sagkit.load_generator(name, *rows, **options)
        except SagkitError as error:
            if os.environ.get("CI") or "connect" not in str(error):
                raise
            pytest.skip(f"{name} cannot be downloaded")

    return load


@pytest.fixture(scope="session")
def pairs(built_once):
    """A folder of split files for a task that a tiny model learns in seconds."""
    rows = [
        {"source": f"{verb} {left} and {right}", "target": f"if {left}:\n    r = {left} {sign} {right}"}
        for verb, sign in [("add", "+"), ("multiply", "*"), ("divide", "/")]
        for left in "abcdefg"
        for right in "abcdefg"
    ]
    splits = {
        "train": [row for number, row in enumerate(rows) if number % 11 > 1],
        "validation": rows[::11],
        "test": rows[1::11],
    }

    def build(folder):
        for split, own in splits.items():
            (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in own))

    return built_once("pairs", build)


@pytest.fixture(scope="session")
def few_pairs(pairs, built_once):
    """25 training rows of `pairs`, and 4 of each other split, for a run that need not learn the task."""

    def build(folder):
        for split, rows in {"train": slice(0, 100, 4), "validation": slice(0, 14, 4), "test": slice(0, 14, 4)}.items():
            lines = (pairs / f"{split}.jsonl").read_text().splitlines(keepends=True)
            (folder / f"{split}.jsonl").write_text("".join(lines[rows]))

    return built_once("few-pairs", build)


@pytest.fixture(scope="session")
def quick():
    """Settings for a run that only has to go through every stage."""
    return {
        "model.name": "scratch",
        "precision": "fp32",
        "generator.epochs": 3,
        "queue.size": 1,
        "reviewer.epochs": 2,
        "reviewer.rows": 64,
        "selection.max_rounds": 1,
        "selection.thresholds": [0.5],
    }


@pytest.fixture(scope="session")
def brief(quick):
    """`quick`, scaled down for `few_pairs`. ISAGWR's three epochs take 4, 7 and 7 steps, and its reviewer 2 and 2."""
    return quick | {
        "generator.batch_size": 8,
        "reviewer.rows": 32,
        "model.max_output_tokens": 16,
        "selection.max_hits": 2,
    }


@pytest.fixture(scope="session")
def brief_run(few_pairs, brief, trained_once):
    """A barely trained ISAGWR run, whose drafts are still wrong in many ways."""
    return trained_once("brief", "isagwr", few_pairs, settings=brief)


@pytest.fixture(scope="session")
def trained(pairs, trained_once):
    """An ISAGWR run that has learned `pairs`. Tests must leave it unchanged."""
    settings = {"precision": "fp32", "model.dropout": 0, "generator.epochs": 12, "reviewer.epochs": 10}
    return trained_once("run", "isagwr", pairs, model="scratch", settings=settings)


@pytest.fixture(scope="session")
def causal_run(pairs, quick, causal, trained_once):
    """An ISAGWR run of a tiny Llama, with the plain template, that has learned the form of the answers."""
    settings = quick | {"generator.epochs": 6, "generator.learning_rate": 5e-3, "model.template": "Q: {prompt}\nA:"}
    return trained_once("causal", "isagwr", pairs, model=causal("llama"), settings=settings)


@pytest.fixture(scope="session")
def retriever(pairs, trained_once):
    """A dense retriever, trained by MoCo on `pairs`."""
    settings = {"precision": "fp32", "model.dropout": 0, "retriever.momentum": 0.5, "retriever.queue_size": 64}
    return trained_once("finder", "retriever", pairs, model="scratch", settings=settings)


@pytest.fixture(scope="session")
def hybrid_run(pairs, quick, retriever, trained_once):
    """A barely trained SAG run that retrieves by `retriever` and BM25."""
    settings = quick | {"generator.epochs": 1, "retriever.hybrid": True}
    return trained_once("hybrid", "sag", pairs, retriever=retriever.path, settings=settings)


@pytest.fixture(params=["packed", "padded"])
def either_layout(request, monkeypatch):
    """Runs a test as a CPU does, and with a GPU's fixed shapes and fused attention on whatever device there is."""
    from sagkit.models.device import get_device

    if request.param == "padded":
        for module in ("forward", "causal", "greedy", "prefill", "tree_search"):
            monkeypatch.setattr(f"sagkit.engine.{module}.is_cpu", lambda _: False)
    elif get_device().type != "cpu":
        pytest.skip("only a CPU packs its batches")


@pytest.fixture
def cuda():
    from sagkit.models.device import get_device

    if get_device().type != "cuda":
        pytest.skip("there is no CUDA device")


@pytest.fixture(scope="session")
def splits():
    """Makes a dataset from lists of (source, target) or (source, target, group), by split."""

    def make(**rows):
        names = ("source", "target", "group")
        return sagkit.load_data(
            datasets.DatasetDict(
                {
                    split: datasets.Dataset.from_list([dict(zip(names, row, strict=False)) for row in own])
                    for split, own in rows.items()
                }
            )
        )

    return make


@pytest.fixture(scope="session")
def needs():
    """Skips a test whose programs are not installed, or in CI fails it. A language stands for its toolchain."""

    def check(*names):
        for name in names:
            for program in LANGUAGES[name].toolchain.tools if name in LANGUAGES else [name]:
                if not shutil.which(program):
                    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")

    return check


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, from an empty folder. A traceback fails the test."""
    from sagkit.cli.app import main

    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["sagkit", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(arguments, stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def server():
    """A loopback server. `pages` maps a path to its body and headers; `requests` lists what was asked.

    The next requests get the `faults` first: "drop", or a status with its headers.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            path = self.path.split("?")[0]
            httpd.requests.append(path)
            status, (body, headers) = 200 if path in httpd.pages else 404, httpd.pages.get(path, (b"", {}))
            if httpd.faults:
                if (fault := httpd.faults.pop(0)) == "drop":
                    return b""
                (status, headers), body = fault, b""
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            return body

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with serving(Handler) as httpd:
        httpd.pages, httpd.requests, httpd.faults = {}, [], []
        yield httpd
