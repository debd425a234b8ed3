"""Argument parsing, data loading and timing for the benchmarks."""

import argparse
import cProfile
import pstats
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import torch
from datasets import DatasetDict

import sagkit
from sagkit.cli.allocator import keep_freed_memory

R = TypeVar("R")
keep_freed_memory()  # The command line does this too. Baselines run in this process, so they also benefit.


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--from", dest="folder", type=Path, help="has a folder of upstream files for each benchmark")
    return parser


def real_data(name: str, folder: Path | None) -> DatasetDict:
    # Some entries share their files with others, and are looked for in the whole folder.
    is_alone = folder and name != "magic-small" and (folder / name).is_dir()
    return sagkit.load_data(name, from_folder=folder / name if is_alone else folder)


def timed(work: Callable[..., R], *given: Any) -> tuple[float, R]:
    start = time.perf_counter()
    result = work(*given)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - start, result


def _print_shares(seconds: list[tuple[float, str]]) -> None:
    total = sum(own for own, _ in seconds)
    print("  Profile:", ", ".join(f"{name} {own / total:.0%}" for own, name in sorted(seconds)[:-9:-1]), flush=True)


def print_profile(work: Callable[..., Any], *given: Any) -> None:
    """Print the functions that take the largest shares of `work`'s time, without those that they call."""
    profiler = cProfile.Profile()
    profiler.runcall(work, *given)
    _print_shares([(own, name) for (*_, name), (_, _, own, *_) in pstats.Stats(profiler).stats.items()])


def print_torch_profile(work: Callable[..., Any], *given: Any) -> None:
    """The same for torch's operators, which shows the inside of a backward pass."""
    with torch.profiler.profile() as profiler:
        work(*given)
    _print_shares([(event.self_cpu_time_total, event.key) for event in profiler.key_averages()])


def verdict(ratio: float, target: float) -> str:
    return f"{ratio:.2f} times, so the target of {target:g} is {'met' if ratio >= target else 'MISSED'}"
