"""A worker, which takes shards until none is left."""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path

import xxhash

import sagkit
from sagkit.core.errors import SagkitError
from sagkit.core.progress import note
from sagkit.sharding.attempt import Attempt

# No transform uses the first three, which a clone keeps outside the package.
_UNHASHED = {"cards", "crawlers", "trainers", "__pycache__"}


@cache
def code_digest() -> str:
    """A hash of sagkit's own code, since any change to it may change a result."""
    root = Path(sagkit.__file__).parent
    files = [file for file in sorted(root.glob("*/**/*.*")) if _UNHASHED.isdisjoint(file.relative_to(root).parts)]
    return xxhash.xxh3_128_hexdigest(b"".join(map(Path.read_bytes, files)))


def die_with_parent(last_words: Callable[[], object]) -> None:
    """Kill this process's group once its standard input closes, as it does however the parent ends."""

    def watch() -> None:
        try:
            os.read(sys.stdin.fileno(), 1)
            last_words()
        finally:
            os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()


def run_shards(attempt: Attempt, rank: int) -> None:
    from sagkit.sharding.folder import ShardFolder

    plan, folder = attempt.plan(), ShardFolder(attempt.path.parent, "", has_workers=True)
    if plan.code_digest != code_digest():
        raise SagkitError("Its sagkit is not the same as the command's. Install the same one on every node.")
    os.chdir(plan.directory)
    # A server's saved answers belong to a command line.
    sys.argv, work = pickle.loads(attempt.work_file.read_bytes())
    for name in plan.shards:
        if not folder.is_finished(name) and attempt.claim(name, rank):
            split, start, rows = shard = folder.read_input(name)
            note(f"{plan.step}: {len(rows):,} {split} row(s) from row {start + 1:,}, in process {os.getpid()}")
            folder.run(work, shard, name)
