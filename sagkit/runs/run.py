"""A finished run, ready to write code."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.data.folder import open_folder
from sagkit.data.loading import Data, load_data, load_named
from sagkit.data.text import checked_text
from sagkit.generators.encoder_decoder import Generator, Output
from sagkit.inference.predictor import Refiner, Relabel, Round, Trace
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.reviewers.network import Reviewer
from sagkit.runs.folder import RunFolder
from sagkit.runs.published import as_trained, locate_run
from sagkit.runs.retrieval_memory import open_memory

MAX_ROUNDS, MAX_HITS = 100, 32


class Run:
    """Get one from `load_run` or `sagkit.trainers.train`. Its models are loaded on first use.

    `hits`, `rounds` and `threshold` are what validation chose, and `manifest` is the run's `sagkit.json`.
    """

    def __init__(self, path: Path, memory: DatasetDict | None = None) -> None:
        self.path = path
        self._folder = RunFolder(path)
        self.manifest = self._folder.finished_manifest("inference")
        self._published: dict[str, Any] = self.manifest.get("published", {})
        self._given = memory
        self._only_retrieves = self.manifest["method"] == "retriever"
        self.hits: int = self.manifest["inference"].get("hits", 1)
        self.rounds: int = self.manifest["inference"]["rounds"]
        self.threshold: float | None = self.manifest["inference"]["threshold"]

    @property
    def history(self) -> list[dict[str, Any]]:
        """The lines of `history.jsonl`."""
        return self._folder.history()

    @cached_property
    def data(self) -> DatasetDict:
        """The splits as training saw them. `train` is the retrieval memory."""
        if self._given is None and (not self._published or self._published["memory"]):
            return open_folder(self._folder.data)
        if not self._has_data():
            raise SagkitError(
                f"This run was pushed without its training rows, which it retrieves from. Name the data that it "
                f"was trained on ({self.manifest['data']['name']}) with --retrieve-from DATA."
            )
        data = load_named(self._published["dataset"]) if self._given is None else self._given
        if "train" not in data:
            raise SagkitError(f"The memory must have a train split, and it has only {list(data)}.")
        own = as_trained(data, self.manifest) if self._published else data
        if own is None:
            warn("The memory is not the rows that this run was trained on, so its output may differ from the card's.")
        return own or data

    def _has_data(self) -> bool:
        published = self._published
        return self._given is not None or not published or bool(published["memory"] or published["dataset"])

    def _offer(self, data: DatasetDict) -> None:
        """Take `data` as a pushed run's memory, if it has none yet and these are its own training rows."""
        if self._published and self._given is None:
            self._given = as_trained(data, self.manifest)

    def _held_out(self) -> DatasetDict:
        """The run's own data, held-out splits included. A pushed memory has none."""
        if self._published and self._given is None:
            if not self._published["dataset"]:
                raise SagkitError("A pushed run has no validation or test rows. Name some with --data.")
            return load_named(self._published["dataset"]) if self._published["memory"] else self.data
        return self.data

    @cached_property
    def generator(self) -> Generator:
        if self._only_retrieves:
            raise SagkitError(f"{self.path} is a retriever, and has no generator. Give it as --retriever.")
        return Generator.open(self._folder.generator)

    @cached_property
    def _reviewer(self) -> Reviewer | None:
        return None if self.threshold is None else Reviewer.open(self._folder.reviewer)

    @cached_property
    def _memory(self) -> RetrievalMemory:
        kind = self.manifest["inference"]["retriever"]
        return open_memory(self._folder, kind, self.data["train"], is_own=self._given is None)

    @cached_property
    def _floor(self) -> RetrievalMemory:
        """BM25, whatever the run retrieves by, so that all runs on the same data have one floor."""
        return RetrievalMemory(self.data["train"]) if self._folder.retriever.exists() else self._memory

    def generate(
        self, sources: str | Sequence[str], *, rounds: int | None = None, hits: int | None = None
    ) -> list[str]:
        """The code for each source. `rounds` and `hits` replace the numbers that validation chose."""
        traces = self.trace(sources, rounds=self.rounds if rounds is None else rounds, hits=hits)
        return [trace.prediction for trace in traces]

    def trace(self, sources: str | Sequence[str], *, rounds: int | None = None, hits: int | None = None) -> list[Trace]:
        """Every round for each source.

        By default all rounds that validation tried are run, and `prediction` is that of the one it chose.
        """
        listed = [sources] if isinstance(sources, str) else list(sources)
        for number, source in enumerate(listed, start=1):
            checked_text(source, "the source", f"Input {number}")
        self._check(rounds, hits)
        return self._trace(listed, self._hits(listed, count=hits or self.hits), rounds)

    def _check(self, rounds: int | None, hits: int | None, rank: int = 1) -> None:
        if hits is not None and not 1 <= hits <= MAX_HITS:
            raise SagkitError(f"--hits must be from 1 to {MAX_HITS}, not {hits}.")
        if (hits or 1) > 1 and self.threshold is None:
            raise SagkitError(f"{self.path} has no reviewer to pick among hits. Leave out --hits.")
        if rounds is not None and not 0 <= rounds <= MAX_ROUNDS:
            raise SagkitError(f"--rounds must be from 0 to {MAX_ROUNDS}, not {rounds}.")
        if rank < 1:
            raise SagkitError(f"--retrieval-rank counts from 1, so it cannot be {rank}.")
        if (rounds or rank > 1) and not self.manifest["inference"]["retriever"]:
            raise SagkitError(f"{self.path} never read a draft. Leave out --rounds and --retrieval-rank.")
        if rounds and self._only_retrieves:
            raise SagkitError(f"{self.path} is a retriever, and rewrites nothing. Leave out --rounds.")

    def _hits(
        self, sources: Sequence[str], groups: Sequence[str] = (), *, count: int, training: bool = False, rank: int = 1
    ) -> list[list[str]] | None:
        """Each source's `count` hits from `rank` on, or None if the run reads no draft."""
        if not self.manifest["inference"]["retriever"]:
            return None
        return self._memory.hits(sources, groups, count, training=training, rank=rank)

    def _trace(
        self,
        sources: Sequence[str],
        hits: Sequence[Sequence[str]] | None,
        rounds: int | None,
        threshold: float | None = None,
        relabel: Relabel | None = None,
    ) -> list[Trace]:
        if self._only_retrieves:
            tops = (Round(own[0], (), own[0], False, False) for own in hits or ())
            return [Trace(source, (top,), 0) for source, top in zip(sources, tops, strict=True)]
        last = self.manifest["inference"]["max_rounds"] if rounds is None else rounds
        picks = any(len(own) > 1 for own in hits or ())
        refiner = Refiner(self.generator, self._reviewer if last or picks else None)
        drafts: Sequence[str | None] = [None] * len(sources) if hits is None else refiner.picked(sources, hits)
        answer = self.rounds if rounds is None else rounds
        traces = refiner.refine(sources, drafts, threshold or self.threshold, last, answer, relabel)
        answers = (trace.after(trace.answer_round) for trace in traces)
        self.generator.warn_truncated([Output(one.output, one.input_cut, one.output_cut) for one in answers], "answers")
        return traces


def load_run(path: str | Path, *, retrieve_from: Data | None = None) -> Run:
    """Open a run folder, or a pushed run by its Hub id, `owner/name[@revision]`.

    Retrieval searches the train split of `retrieve_from`, if it is given, in place of the run's own.
    """
    memory = retrieve_from if isinstance(retrieve_from, DatasetDict | None) else load_data(retrieve_from)
    return Run(locate_run(path), memory)
