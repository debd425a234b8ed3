"""Starting workers through datatrove's executors. This runs in a process of its own, which dies with the command.

Each datatrove task is one worker, so that it loads its model once. The task starts the worker as a further process:
datatrove's pools wait for ever for a process that was killed, as one that outgrows its memory is.
"""

import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from datatrove.executor import LocalPipelineExecutor, RayPipelineExecutor, SlurmPipelineExecutor
from datatrove.io import get_datafolder

from sagkit.core.cores import CORES_VARIABLE
from sagkit.core.errors import SagkitError, reason
from sagkit.sharding.attempt import Attempt, Plan
from sagkit.sharding.worker import die_with_parent

_SLURM_POLL_SECONDS = 10
# Workers keep their own logs. A task that ends after its command would make datatrove's folders again.
_NO_LOGS = "memory://logs"
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


def _task(attempt: Attempt, gpus: list[str], _: object, rank: int, __: int) -> None:
    """Run one worker. `gpus` are those to share out, where no cluster does that."""
    threads = dict.fromkeys((CORES_VARIABLE, "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(attempt.plan().cpus))
    card = {"CUDA_VISIBLE_DEVICES": gpus[rank % len(gpus)]} if gpus else {}
    attempt.ending_file(rank).unlink(missing_ok=True)
    command = [sys.executable, "-P", "-m", "sagkit.cli.worker", str(attempt.path), str(rank)]
    with attempt.log(rank).open("ab") as log:
        environment = _QUIET | os.environ | threads | card
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, process_group=0
        ) as worker:
            code = worker.wait()
    cause = f"was killed by signal {-code}, perhaps for lack of memory" if code < 0 else "crashed"
    attempt.end(rank, f"Worker {rank} on {socket.gethostname()} {cause}." if code else "")


def local_gpus(wanted: int | None) -> list[str]:
    """The values of CUDA_VISIBLE_DEVICES that workers take in turn."""
    if wanted == 0:
        return [""]
    import torch

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = (visible.split(",") if visible else list(map(str, range(1024))))[: torch.cuda.device_count()]
    if wanted and not names:
        raise SagkitError("--worker-gpus asks for a GPU, and this machine has none.")
    return names


def _options(attempt: Attempt, plan: Plan, gpus: list[str]) -> dict[str, Any]:
    pipeline = [partial(_task, attempt, gpus)]
    return {"pipeline": pipeline, "tasks": plan.workers, "logging_dir": _NO_LOGS}


def _on_this_machine(attempt: Attempt, plan: Plan) -> None:
    LocalPipelineExecutor(**_options(attempt, plan, local_gpus(plan.gpus)), start_method="fork").run()


def _on_ray(attempt: Attempt, plan: Plan) -> None:
    import ray

    try:
        ray.init(address=os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False)
    except ConnectionError:
        raise SagkitError("No Ray cluster answers. Start one with `ray start --head`, or set RAY_ADDRESS.") from None
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    gpus = int(any("GPU" in node for node in nodes)) if plan.gpus is None else plan.gpus
    asked = {"CPU": plan.cpus, "GPU": gpus, "memory": plan.memory * 2**30}
    if not any(all(node.get(name, 0) >= amount for name, amount in asked.items()) for node in nodes):
        print(
            f"warning: No Ray node has a worker's {plan.cpus} core(s), {gpus} GPU(s) and {plan.memory} GiB, so the "
            "step waits for one. See --worker-cpus, --worker-gpus and --worker-memory.",
            flush=True,
        )
    resources = {"cpus_per_task": plan.cpus, "gpus_per_task": gpus, "mem_per_cpu_gb": plan.memory / plan.cpus}
    with suppress(FileNotFoundError):  # It ends by reading its tasks' statistics from their logs.
        RayPipelineExecutor(**_options(attempt, plan, []), **resources).run()


class _SlurmExecutor(SlurmPipelineExecutor):  # type: ignore[misc]
    """It leaves the partition and the time limit to the cluster's defaults and to sbatch's own variables."""

    def get_launch_file_contents(self, sbatch_args: dict[str, Any], run_script: str) -> Any:
        kept = {name: value for name, value in sbatch_args.items() if name not in ("partition", "time", "mem-per-cpu")}
        # datatrove's own command needs its script on the PATH, and does not quote the file's name.
        module, file = "datatrove.tools.launch_pickled_pipeline", self.logging_dir.resolve_paths("executor.pik")
        return super().get_launch_file_contents(kept, shlex.join([sys.executable, "-P", "-m", module, file]))

    def _run_for_rank(self, *arguments: Any, **options: Any) -> Any:
        self.logging_dir = get_datafolder(_NO_LOGS)
        return super()._run_for_rank(*arguments, **options)

    def launch_merge_stats(self) -> None:
        """The tasks keep no statistics, so no job need merge them."""


def _job_name(attempt: Attempt) -> str:
    return f"sagkit-{attempt.path.name}"


def _on_slurm(attempt: Attempt, plan: Plan) -> None:
    # With this set, datatrove takes a command that itself runs in a job array for one of its tasks.
    os.environ.pop("SLURM_ARRAY_TASK_ID", None)
    # Slurm reads a percent sign anywhere in a log's path as a pattern.
    log = f"{str(attempt.path).replace('%', '%%')}/slurm/%A_%a.out"
    os.environ |= {"SBATCH_OUTPUT": log, "SBATCH_ERROR": log}
    executor = _SlurmExecutor(
        **_options(attempt, plan, []) | {"logging_dir": str(attempt.path / "datatrove")},
        job_name=_job_name(attempt),
        partition=None,
        time=None,
        qos=None,
        cpus_per_task=plan.cpus,
        gpus_per_task=plan.gpus or 0,
        sbatch_args={"mem": f"{plan.memory}G"},
        slurm_logs_folder="slurm",
        with_srun=False,
    )
    try:
        executor.run()
    except subprocess.CalledProcessError:
        refusal = "".join(
            line for line in attempt.executor_log.read_text().splitlines(True) if line.startswith("sbatch")
        )
        raise SagkitError(f"Slurm refused the job.\n{refusal}") from None
    told = False
    while True:
        time.sleep(_SLURM_POLL_SECONDS)
        command = ["squeue", "--noheader", "--format=%T %r", "--name", _job_name(attempt)]
        queue = subprocess.run(command, capture_output=True, text=True)
        if not (queue.returncode or queue.stdout.strip()):
            return
        if not told and queue.stdout.startswith("PENDING ") and not any(attempt.path.glob("worker-*.log")):
            why, told = queue.stdout.partition("\n")[0].removeprefix("PENDING "), True
            print(f"warning: Slurm's job {executor.job_id} is waiting in the queue. Its reason is: {why}", flush=True)


def main() -> None:
    plan = (attempt := Attempt(Path.cwd())).plan()
    die_with_parent(lambda: plan.executor == "slurm" and subprocess.run(["scancel", "--name", _job_name(attempt)]))
    try:
        {"local": _on_this_machine, "ray": _on_ray, "slurm": _on_slurm}[plan.executor](attempt, plan)
    except Exception as error:
        print(f"error: {error if isinstance(error, SagkitError) else reason(error)}", flush=True)
        if not isinstance(error, SagkitError):
            raise
