"""The parts that sagkit writes itself, beside the libraries that could replace them.

    python benchmarks/libraries.py

The rows are CodeXGLUE's Java and C#. Downloads go to a loopback server.
"""

import csv
import hashlib
import io
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pooch
from datasets import DatasetDict
from datasketch import MinHash, MinHashLSH
from measuring import arguments, real_data, timed
from scipy import stats

import sagkit
from sagkit.data.overlap.split_comparison import SplitComparison
from sagkit.data.readers.download import download
from sagkit.data.schema.rows import column
from sagkit.languages.tokens import lexical_tokens
from sagkit.metrics.protocols import text_metrics
from sagkit.metrics.significance import bootstrap, interval

BODY, PAUSE = b"rows", 12


def downloads(folder: Path) -> None:
    """A missing file should be asked for once, and a rate limit should be waited out."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(self.path)
            self.send_response(404 if "missing" in self.path else 429 if len(requests) == 1 else 200)
            self.send_header("Retry-After", str(PAUSE))
            self.end_headers()
            self.wfile.write(BODY)

        def log_message(self, *_: object) -> None:
            pass

    server, digest = HTTPServer(("127.0.0.1", 0), Handler), hashlib.sha256(BODY).hexdigest()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, os.environ["SAGKIT_CACHE"] = f"http://127.0.0.1:{server.server_port}/", str(folder)
    peer = pooch.create(folder, url, registry=dict.fromkeys(("limited", "missing"), digest), retry_if_failed=4)
    for name, fetch in (("sagkit", lambda file: download(url + file, digest, "")), ("pooch", peer.fetch)):
        requests.clear()
        waited = timed(fetch, "limited")[0]
        with suppress(Exception):
            fetch("missing")
        print(f"Downloads, {name}: waits {waited:.0f} s of {PAUSE} asked; {requests.count('/missing')} tries of a 404")


def minhash(data: DatasetDict) -> None:
    def with_datasketch() -> int:
        pairs = zip(column(data["train"], "source"), column(data["train"], "target"), strict=True)
        rows = [lexical_tokens(f"{source} {target}".casefold()) for source, target in pairs]
        bigrams = [{f"{a} {b}".encode() for a, b in pairwise(row)} for row in rows]
        index, found = MinHashLSH(0.82, 96), 0
        for number, signature in enumerate(MinHash.generator(bigrams, num_perm=96)):
            found += bool(index.query(signature))
            index.insert(number, signature, check_duplication=False)
        return found

    ours = timed(lambda: SplitComparison(DatasetDict(train=data["train"])).near_repeats("train", 0.95))[0]
    theirs = timed(with_datasketch)[0]
    print(
        f"MinHash: sagkit {ours:.2f} s with verification, datasketch {theirs:.2f} s without: {theirs / ours:.1f} times"
    )


def intervals(data: DatasetDict) -> None:
    metrics = text_metrics(column(data["test"], "source"), column(data["test"], "references"), "codexglue")

    def with_scipy() -> None:
        for metric in metrics.values():
            stats.bootstrap(
                (np.arange(len(metric.statistics)),),
                lambda rows, axis, metric=metric: metric.value(metric.statistics[rows].sum(-2)),
                n_resamples=1000,
                method="percentile",
            )

    ours = min(timed(lambda: list(map(interval, bootstrap(metrics, 1000, 0).values())))[0] for _ in range(5))
    theirs = min(timed(with_scipy)[0] for _ in range(5))
    print(f"Bootstrap: sagkit {ours:.3f} s, scipy {theirs:.3f} s: {theirs / ours:.1f} times")


def delimited(data: DatasetDict, folder: Path) -> None:
    rows, right = [[row["source"], row["target"]] for row in data["test"].select(range(50))], {"sagkit": 0, "pandas": 0}
    readers = {
        "sagkit": lambda path: sagkit.load_data(path)["train"],
        "pandas": lambda path: pd.read_csv(path, sep=None, engine="python", dtype=str, keep_default_na=False),
    }
    variants = [(separator, title) for separator in ",;\t|" for title in ("", "Exported pairs\n")]
    for separator, title in variants:
        csv.writer(text := io.StringIO(), delimiter=separator).writerows([["source", "target"], *rows])
        (path := folder / "pairs.csv").write_text(title + text.getvalue(), "utf-8-sig", newline="")
        for name, read in readers.items():
            with suppress(Exception):
                right[name] += list(read(path)["target"]) == [target for _, target in rows]
    print(f"CSV, of {len(variants)} files with four separators, with and without a title: {right} are read right")


if __name__ == "__main__":
    pairs = real_data("codexglue-java-cs", arguments(__doc__).parse_args().folder)
    with TemporaryDirectory() as name:
        downloads(Path(name))
        delimited(pairs, Path(name))
    minhash(pairs)
    intervals(pairs)
