"""Calling functions in the sandbox, in rounds of requests, through their language's test harness."""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from typing import Any, Generic, NamedTuple, Self, TypeVar
from weakref import finalize

from sagkit.execution.differential.calls.batch_compilation import compile_batch
from sagkit.execution.differential.calls.context import Context
from sagkit.execution.differential.calls.cpp import sources as cpp_sources
from sagkit.execution.differential.calls.csharp import sources as csharp_sources
from sagkit.execution.differential.calls.java import sources as java_sources
from sagkit.execution.differential.calls.probes import Branch
from sagkit.execution.differential.calls.protocol import Outcome, Request, Signature, encoded
from sagkit.execution.differential.calls.python.loading import load_python
from sagkit.execution.differential.calls.units import BuildError, Built, Callee, CallSettings, Entry, Unit
from sagkit.execution.differential.calls.value_types import TypeMismatchError
from sagkit.execution.judging.judge import Judge, in_parallel, worker_count
from sagkit.execution.sandbox.process import ProcessResult
from sagkit.execution.sandbox.toolchain import Toolchain

T = TypeVar("T")
_COMPILERS = {"cpp": cpp_sources.COMPILER, "java": java_sources.COMPILER, "csharp": csharp_sources.COMPILER}
_MIN_BATCH, _MAX_BATCH, _MAX_KEPT_CALLEES = 8, 100, 2000
_Reply = Mapping[str, Any]
_Run = Callable[[str], ProcessResult]
# Yields rounds of requests, and is sent their outcomes. One is None if its types do not fit, or it was given up.
Driver = Generator[Sequence[Request], Sequence[Outcome | None], T]


class Target(NamedTuple):
    """A job's functions, ready to call. A signature is None for Python, and for a peer that cannot be called."""

    signatures: Sequence[Signature | None]
    branches: Sequence[Branch]


class Job(NamedTuple, Generic[T]):
    """The function under test, then any peers in its file that calls may name as `earlier`, and what drives them."""

    callees: Sequence[Callee]
    start: Callable[[Target], Driver[T]]


class Uncallable(NamedTuple):
    """Why a job did not start, as the predicate of a sentence."""

    reason: str
    compiles: bool = True


def _parsed(stdout: str) -> Iterator[_Reply]:
    for text in re.findall(r"^sagkit(\{.*})\n", stdout, re.MULTILINE):
        try:
            yield json.loads(text)
        except (ValueError, RecursionError):
            yield {"error": "its result cannot be read"}


def _replies(run: _Run, lines: Mapping[tuple[int, int], str], max_overruns: int) -> dict[tuple[int, int], _Reply]:
    """The replies by job and request. A harness that ends early is started again on the remaining requests."""
    replies, overruns, waiting = dict[tuple[int, int], _Reply](), Counter[int](), list(lines)
    while waiting:
        ended = run("".join(f"{lines[key]}\n" for key in waiting))
        got = list(_parsed(ended.stdout))[: len(waiting)]
        if len(got) < len(waiting) and not (got and (got[-1].get("overrun") or ended.over == "time")):
            got.append({"overrun": True} if ended.over else {"error": "it crashes or exits"})
        replies.update(zip(waiting, got, strict=False))
        overruns[waiting[len(got) - 1][0]] += bool(got[-1].get("overrun") or got[-1].get("error"))
        waiting = [key for key in waiting[len(got) :] if overruns[key[0]] < max_overruns]
    return replies


class Runner:
    """Builds functions and calls them. It keeps what it has built, so later jobs compile nothing again."""

    def __init__(self, toolchain: Toolchain, settings: CallSettings) -> None:
        self.toolchain, self._settings, self._is_typed = toolchain, settings, toolchain.language in _COMPILERS
        self._built: dict[Callee, Entry | BuildError] = {}
        self._programs, self._judge = ExitStack(), Judge(toolchain)
        self._name = "functions" if settings.is_source else "translations"
        finalize(self, self._programs.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._built.clear()
        self._programs.close()

    def _build(self, jobs: Sequence[Job[T]]) -> None:
        """A job's callees must be in one program, so a unit with any new callee is built again whole."""
        toolchain, by_unit = self.toolchain, defaultdict[tuple[str, Context], dict[int, Callee]](dict)
        callees = list(dict.fromkeys(callee for job in jobs for callee in job.callees))
        for number, callee in enumerate(callees):
            by_unit[callee.code, callee.context][number] = callee
        units = [Unit(*key, own) for key, own in by_unit.items() if not self._are_together(list(own.values()))]

        def build(batch: Sequence[Unit]) -> Built:
            if not self._is_typed:
                return load_python(self._judge, batch, self._settings)
            compiler = _COMPILERS[toolchain.language]
            return compile_batch(toolchain, compiler, batch, self._settings.is_source, self._programs)

        for built in in_parallel(toolchain, build, self._batches(units), f"building {self._name}"):
            self._built |= {callees[number]: entry for number, entry in built.items()}

    def _are_together(self, callees: Sequence[Callee]) -> bool:
        entries = list(map(self._built.get, callees))
        return None not in entries and len({entry.run for entry in entries if isinstance(entry, Entry)}) < 2

    def _batches(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        """Equal batches, as many as there are workers or a multiple of that, unless they would be very small."""
        workers = worker_count(self.toolchain)
        count = workers * math.ceil(len(items) / workers / _MAX_BATCH)
        size = max(math.ceil(len(items) / max(count, 1)), _MIN_BATCH)
        return [items[start : start + size] for start in range(0, len(items), size)]

    def _signatures(self, run: _Run, entries: Sequence[Entry | BuildError]) -> dict[str, Signature | str]:
        """The signature at each address, or the harness's reason for having none."""
        addresses = list({entry.address: None for entry in entries if isinstance(entry, Entry) and self._is_typed})
        replies = _replies(run, {(at, 0): f"0 0 10 1 {address}" for at, address in enumerate(addresses)}, 1)
        return {
            addresses[at]: Signature.of(reply) if "parameters" in reply else reply.get("error", "it does not load")
            for (at, _), reply in replies.items()
        }

    def _drive(self, jobs: Sequence[Job[T]]) -> list[T | Uncallable]:
        """The jobs share a program, so each round of all their requests is one run of it."""
        entries = [[self._built[callee] for callee in job.callees] for job in jobs]
        first = entries[0][0]
        assert isinstance(first, Entry)
        known = self._signatures(first.run, [entry for own in entries for entry in own])
        results, drivers, targets = dict[int, T | Uncallable](), dict[int, Driver[T]](), {}
        addresses = [[entry.address if isinstance(entry, Entry) else "" for entry in own] for own in entries]
        for number, (job, [entry, *_]) in enumerate(zip(jobs, entries, strict=True)):
            assert isinstance(entry, Entry)
            found = list(map(known.get, addresses[number]))
            if isinstance(found[0], str) or (found[0] and found[0].obstacle):
                reason = f"cannot be called alone: {found[0]}" if isinstance(found[0], str) else found[0].obstacle
                results[number] = Uncallable(reason)
                continue
            usable = [own if isinstance(own, Signature) and not own.obstacle else None for own in found]
            targets[number] = Target(usable, entry.branches)
            drivers[number] = job.start(targets[number])
        outcomes: dict[int, Any] = dict.fromkeys(drivers)
        while outcomes:
            lines, counts = {}, {}
            for number, sent in outcomes.items():
                if self.toolchain.cancelled.is_set():
                    raise CancelledError
                try:
                    requests = drivers[number].send(sent)
                except StopIteration as stop:
                    results[number] = stop.value
                    continue
                counts[number] = len(requests)
                for at, (call, max_steps, run) in enumerate(requests):
                    called = [*(addresses[number][peer] for peer, _ in call.earlier), addresses[number][0]]
                    head = f"{run} {max_steps} {self._settings.seconds_for(max_steps)} {len(called)} {' '.join(called)}"
                    with suppress(TypeMismatchError):
                        lines[number, at] = f"{head} {encoded(call, targets[number].signatures)}"
            replies = _replies(first.run, lines, self._settings.max_overruns)
            outcomes = {
                number: [Outcome.of(replies[number, at]) if (number, at) in replies else None for at in range(count)]
                for number, count in counts.items()
            }
        return [results[number] for number in range(len(jobs))]

    def run(self, jobs: Sequence[Job[T]]) -> list[T | Uncallable]:
        """What each job's driver returns. Functions that share their code are compiled once."""
        if len(self._built) > _MAX_KEPT_CALLEES:
            self.__exit__()
        self._build(jobs)
        results, by_program = dict[int, T | Uncallable](), defaultdict(list)
        for number, job in enumerate(jobs):
            if isinstance(entry := self._built[job.callees[0]], Entry):
                by_program[entry.run].append(number)
            else:
                problem = "cannot be called alone" if entry.compiles else "does not compile"
                results[number] = Uncallable(f"{problem}: {entry.message}", entry.compiles)
        is_split = self._is_typed and len(by_program) < worker_count(self.toolchain)
        groups = [part for own in by_program.values() for part in (self._batches(own) if is_split else [own])]
        groups = groups if self._is_typed else [[number] for group in groups for number in group]
        with self._judge:
            done = in_parallel(
                self.toolchain, lambda group: self._drive([jobs[at] for at in group]), groups, f"running {self._name}"
            )
        results |= {number: result for pair in zip(groups, done, strict=True) for number, result in zip(*pair)}  # noqa: B905
        return [results[number] for number in range(len(jobs))]
