"""What `make gpu` runs: the GPU tests, the CPU kernels' tests, two whole runs that are killed and resumed, and speed.

    python benchmarks/gpu.py -o gpu-results

Nothing is downloaded. Each step is a process of its own, with a share of the time, and the time that one leaves goes to
the later ones. A step that fails or runs out of time does not stop the rest. Each writes `STEP.log` as it goes, and
then a line of `summary.jsonl`. Without a GPU the same steps run on tiny models, as a rehearsal.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any, NamedTuple

import torch

ROOT = Path(__file__).parents[1]
RUN_SETTINGS = (
    *("generator.epochs=2", "queue.rows=200", "reviewer.epochs=1", "reviewer.rows=160", "selection.rows=100"),
    *("selection.max_hits=2", "selection.max_rounds=1", "selection.thresholds=[0.5]"),
)
# At the usual rate, adapters on random weights write only white space, which leaves the reviewer nothing to learn from.
LORA_SETTINGS = ("lora.rank=16", "generator.learning_rate=3e-3")


class StepFailed(Exception):
    pass


class Runner(NamedTuple):
    log: IO[str]
    deadline: float

    def python(self, *arguments: str | Path, kill_at: Path | None = None, **environment: str) -> None:
        """Run to the end, or until the file `kill_at` appears."""
        print("$ python", *arguments, file=self.log, flush=True)
        process = subprocess.Popen(
            [sys.executable, "-u", *arguments],
            cwd=ROOT,
            env=os.environ | {"HF_HUB_OFFLINE": "1"} | environment,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            while (status := process.poll()) is None and not (kill_at and kill_at.exists()):
                if time.monotonic() > self.deadline:
                    raise StepFailed("it ran out of time")
                time.sleep(0.05)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if status or (kill_at and status is not None):
            raise StepFailed(f"it ended with status {status}")


def tests(runner: Runner) -> dict[str, Any]:
    # Other test files import reference libraries that a GPU host may lack.
    files = [path for path in sorted(ROOT.glob("tests/*/test_*.py")) if "mark.gpu" in path.read_text("utf-8")]
    processes = f"--numprocesses={min(os.cpu_count() or 1, 6)}"
    runner.python("-m", "pytest", "-m", "gpu", "-v", processes, "--dist=worksteal", *files, OMP_NUM_THREADS="1")
    return {}


def cpu_kernels(runner: Runner) -> dict[str, Any]:
    """int8 and the compiled kernels depend on the processor, and the host's may be of a kind that CI never has."""
    runner.python("-m", "pytest", "-v", "tests/engine/test_kernels.py", CUDA_VISIBLE_DEVICES="")
    return {}


def whole_run(shape: str, settings: Sequence[str], runner: Runner) -> dict[str, Any]:
    """Train a run, kill it as soon as it has a checkpoint, and resume it."""
    with TemporaryDirectory() as name:
        model, run = Path(name, "model"), Path(name, "run")
        runner.python("benchmarks/shapes.py", shape, model)
        train = "-m", "sagkit", "train", "isagwr", "-o", str(run)
        assignments = [f"--set={setting}" for setting in (*RUN_SETTINGS, *settings)]
        runner.python(*train, "--data=demo", f"--model={model}", *assignments, kill_at=run / "checkpoints/generator.pt")
        runner.python(*train, "--resume")
        if "Resuming the generator" not in Path(runner.log.name).read_text("utf-8") or not (run / "reviewer").is_dir():
            raise StepFailed("it did not resume from its checkpoint, or trained no reviewer")
        manifest = json.loads((run / "sagkit.json").read_bytes())
    return {key: manifest[key] for key in ("parameters", "environment")} | {"bleu": manifest["scores"]["test"]["bleu"]}


def speed(options: Sequence[str], graphs: str, runner: Runner) -> dict[str, Any]:
    runner.python("benchmarks/gpu_speed.py", *options, SAGKIT_CUDA_GRAPHS=graphs)
    return {}


def steps_for(has_gpu: bool) -> dict[str, tuple[int, Callable[[Runner], dict[str, Any]]]]:
    """Return each step by name, with its share of the time."""
    encoder_decoder, decoder_only = ("220m", "0.5b") if has_gpu else ("tiny-t5", "tiny-qwen")
    options = ["--data=short", *(["--share=0.15"] if has_gpu else ["--share=0.02", "--size=tiny"])]
    return {
        "tests": (11, tests),
        "cpu-kernels": (3, cpu_kernels),
        "run-encoder-decoder": (5, partial(whole_run, encoder_decoder, [])),
        "run-decoder-only": (5, partial(whole_run, decoder_only, LORA_SETTINGS)),
        "speed-without-graphs": (5, partial(speed, options, "0")),
        "speed-with-graphs": (4, partial(speed, options, "1")),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("-o", "--output", type=Path, default=Path("gpu-results"))
    parser.add_argument("--seconds", type=float, default=560, help="for all steps together")
    parser.add_argument("--only", nargs="+", choices=steps_for(True), metavar="STEP")
    given = parser.parse_args()
    end, has_gpu, failures = time.monotonic() + given.seconds, torch.cuda.is_available(), 0
    left = [(name, *step) for name, step in steps_for(has_gpu).items() if name in (given.only or [name])]
    given.output.mkdir(parents=True, exist_ok=True)
    with (given.output / "summary.jsonl").open("a") as summary:

        def report(**line: Any) -> None:
            for file in (summary, sys.stdout):
                print(json.dumps(line), file=file, flush=True)

        versions = {package: version(package) for package in ("torch", "transformers", "accelerate", "peft")}
        report(card=torch.cuda.get_device_name() if has_gpu else "none: this is a rehearsal on tiny models", **versions)
        while left:
            start, shares = time.monotonic(), sum(share for _, share, _ in left)
            name, share, step = left.pop(0)
            with (given.output / f"{name}.log").open("w") as log:
                try:
                    result = {"passed": True, **step(Runner(log, start + (end - start) * share / shares))}
                except StepFailed as failure:
                    result, failures = {"passed": False, "why": str(failure)}, failures + 1
            report(step=name, seconds=round(time.monotonic() - start), **result)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
