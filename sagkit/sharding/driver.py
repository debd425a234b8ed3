"""Running one step's shards on workers, and waiting for them."""

import pickle
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from sagkit.core.cores import core_count
from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, progress, warn
from sagkit.sharding.attempt import Attempt, Plan
from sagkit.sharding.folder import ShardFolder
from sagkit.sharding.settings import Sharding
from sagkit.sharding.shard import MAX_EXAMPLES, Work
from sagkit.sharding.worker import code_digest

# The wait between looks at the folder is a hundredth of the time so far, within these limits.
_LEAST_WAIT_SECONDS, _MOST_WAIT_SECONDS = 0.1, 5
_SHOWN_CAUSES = 3


@contextmanager
def _executor(attempt: Attempt) -> Iterator["subprocess.Popen[bytes]"]:
    """The executor's process. Leaving the block closes its input, on which it stops all workers."""
    command = [sys.executable, "-P", "-c", "from sagkit.sharding.executors import main; main()"]
    with attempt.executor_log.open("ab") as log:
        options = {"stdin": subprocess.PIPE, "stdout": log, "stderr": log, "start_new_session": True}
        with subprocess.Popen(command, cwd=attempt.path, **options) as process:  # type: ignore[call-overload]
            yield process


def _warnings(log: Path) -> list[str]:
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    return [line.removeprefix("warning: ") for line in lines if line.startswith("warning: ")]


def _executor_problems(attempt: Attempt) -> list[str]:
    """The executor's own error, and what Slurm says of the jobs that it ended, as at their time limit."""
    error = f"\n{attempt.executor_log.read_text(errors='replace')}".partition("\nerror: ")[2].partition("\nTraceback")[
        0
    ]
    logs = "".join(log.read_text(errors="replace") for log in sorted(attempt.path.glob("slurm/*.out")))
    return [*filter(None, [error.strip()]), *re.findall(r"(?m)^.*error: (.*)", logs)[:_SHOWN_CAUSES]]


def _wait(attempt: Attempt, plan: Plan, folder: ShardFolder) -> tuple[list[str], list[str]]:
    """Return the shards that are unfinished when the workers have stopped, and the workers' problems."""
    waiting, endings, shown, began = plan.shards, dict[int, str](), 0, time.monotonic()
    with _executor(attempt) as executor, progress(f"{plan.step}, shards", len(waiting)) as advance:
        while True:
            has_ended = executor.poll() is not None
            for rank in range(plan.workers):
                if rank not in endings and (file := attempt.ending_file(rank)).exists():
                    endings[rank] = file.read_text(encoding="utf-8")
                    if endings[rank] and len(endings) < plan.workers:
                        warn(f"{endings[rank]} The other workers go on.")
            left = [name for name in waiting if not folder.is_finished(name)]
            advance(len(waiting) - len(left))
            for message in _warnings(attempt.executor_log)[shown:]:
                warn(message)
                shown += 1
            if not (waiting := left) or has_ended or len(endings) == plan.workers:
                return waiting, list(filter(None, endings.values()))
            time.sleep(min(max((time.monotonic() - began) / 100, _LEAST_WAIT_SECONDS), _MOST_WAIT_SECONDS))


def run_on_workers(
    step: str, work: Work, names: Sequence[str], folder: ShardFolder, sharding: Sharding, *, loads_model: bool
) -> None:
    """Finish the shards with these `names`, whose rows are in the `folder`."""
    if not (waiting := [name for name in names if not folder.is_finished(name)]):
        return
    workers = min(sharding.workers, len(waiting))
    share = max(core_count() // workers, 1) if sharding.executor == "local" else 1
    plan = Plan(
        step=step,
        executor=str(sharding.executor),
        workers=workers,
        cpus=sharding.worker_cpus or share,
        gpus=sharding.worker_gpus if loads_model else 0,
        loads_model=loads_model,
        memory=sharding.worker_memory,
        shards=waiting,
        directory=Path.cwd(),
        code_digest=code_digest(),
    )
    attempt = Attempt(Path(mkdtemp(prefix=f"{step}-", dir=folder.path)))
    attempt.plan_file.write_text(plan.model_dump_json(), encoding="utf-8")
    with attempt.work_file.open("wb") as file:
        pickle.dump((sys.argv, work), file)
    note(f"{step}: {len(waiting):,} shard(s) go to {workers:,} {plan.executor} worker(s), which log to {attempt.path}.")
    try:
        left, problems = _wait(attempt, plan, folder)
    except (KeyboardInterrupt, SystemExit):
        note(f"The workers have stopped. The same command goes on from the finished shards, in {folder.path}.")
        raise
    warnings = dict.fromkeys(line for rank in range(workers) for line in _warnings(attempt.log(rank)))
    for message in list(warnings)[:MAX_EXAMPLES]:
        warn(message)
    if len(warnings) > MAX_EXAMPLES:
        warn(f"The workers gave {len(warnings) - MAX_EXAMPLES:,} more warnings.")
    if left:
        causes = [*problems[:_SHOWN_CAUSES], *_executor_problems(attempt)] or ["The workers were stopped."]
        raise SagkitError(
            "\n".join(
                [
                    f"{step} has finished {len(names) - len(left):,} of {len(names):,} shard(s).",
                    *causes,
                    f"The logs are in {attempt.path}. Finished shards are kept for the next try.",
                ]
            )
        )
    shutil.rmtree(attempt.path, ignore_errors=True)
