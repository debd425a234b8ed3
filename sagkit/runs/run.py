"""A finished run, ready to write code."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.data.folder import open_folder
from sagkit.data.text import checked_text
from sagkit.decoding.refinement import Refiner, Trace
from sagkit.errors import SagkitError
from sagkit.models.generator import Generator, Output
from sagkit.models.reviewer import Reviewer
from sagkit.retrieval.memory import Memory
from sagkit.runs.folder import RunFolder

MAX_ROUNDS = 100


class Run:
    """Get one from `load_run` or `sagkit.trainers.train`. Its models are loaded on first use.

    `rounds` and `threshold` are what validation chose, and `manifest` is the run's `sagkit.json`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._folder = RunFolder(path)
        self.manifest = self._folder.manifest()
        if "inference" not in self.manifest:
            raise SagkitError(f"{path} has not finished training. Continue it: {self._folder.resume_command()}")
        self.rounds: int = self.manifest["inference"]["rounds"]
        self.threshold: float | None = self.manifest["inference"]["threshold"]

    @property
    def history(self) -> list[dict[str, Any]]:
        """The lines of `history.jsonl`."""
        return self._folder.history()

    @cached_property
    def data(self) -> DatasetDict:
        """The splits as training saw them. `train` is the retrieval memory."""
        return open_folder(self._folder.data)

    @cached_property
    def generator(self) -> Generator:
        return Generator.open(self._folder.generator)

    @cached_property
    def _reviewer(self) -> Reviewer | None:
        return None if self.threshold is None else Reviewer.open(self._folder.reviewer)

    @cached_property
    def _memory(self) -> Memory:
        return Memory(self.data["train"])

    def generate(self, sources: str | Sequence[str], *, rounds: int | None = None) -> list[str]:
        """The code for each source, after the rounds that validation chose, or after `rounds`."""
        traces = self.trace(sources, rounds=self.rounds if rounds is None else rounds)
        return [trace.prediction for trace in traces]

    def trace(self, sources: str | Sequence[str], *, rounds: int | None = None) -> list[Trace]:
        """Every round for each source.

        By default all rounds that validation tried are run, and `prediction` is that of the one it chose.
        """
        return self._trace([sources] if isinstance(sources, str) else list(sources), rounds)

    def _trace(
        self,
        sources: Sequence[str],
        rounds: int | None,
        groups: Sequence[str] = (),
        *,
        training: bool = False,
        rank: int = 1,
    ) -> list[Trace]:
        for number, source in enumerate(sources, start=1):
            checked_text(source, "the source", f"Input {number}")
        if rounds is not None and not 0 <= rounds <= MAX_ROUNDS:
            raise SagkitError(f"--rounds must be from 0 to {MAX_ROUNDS}, not {rounds}.")
        if rank < 1:
            raise SagkitError(f"--retrieval-rank counts from 1, so it cannot be {rank}.")
        drafts: Sequence[str | None] = [None] * len(sources)
        if self.manifest["inference"]["retriever"]:
            drafts = self._memory.drafts(sources, groups, training=training, rank=rank)
        elif rounds or rank > 1:
            raise SagkitError(f"{self.path} never read a draft. Leave out --rounds and --retrieval-rank.")
        last = self.manifest["inference"]["max_rounds"] if rounds is None else rounds
        refiner = Refiner(self.generator, self._reviewer if last else None)
        traces = refiner.refine(sources, drafts, self.threshold, last, self.rounds if rounds is None else rounds)
        answers = (trace.after(trace.answer_round) for trace in traces)
        self.generator.report_cuts([Output(one.output, one.input_cut, one.output_cut) for one in answers], "answers")
        return traces


def load_run(path: str | Path) -> Run:
    """Open the run folder that `sagkit train` wrote."""
    return Run(Path(path).expanduser())
