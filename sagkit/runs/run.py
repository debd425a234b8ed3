"""A finished run, ready to write code."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.records import Json
from sagkit.core.storage import read_json_lines, read_manifest
from sagkit.data.dataset_folder import open_folder
from sagkit.data.loading import Data, load_data
from sagkit.data.schema.record import language_of
from sagkit.data.schema.rows import continues_source
from sagkit.data.schema.text import checked_text
from sagkit.execution.settings import Execution
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Sampling
from sagkit.generators.loading import open_generator
from sagkit.generators.prompts import Prompt
from sagkit.generators.rewriting import Written
from sagkit.generators.server import Server
from sagkit.inference.budget import USUAL_BUDGET, Budget
from sagkit.inference.cache import Cache
from sagkit.inference.calibration import Assessment, Signals
from sagkit.inference.confidence import signals_of
from sagkit.inference.config import MAX_HITS, MAX_ROUNDS, InferenceConfig
from sagkit.inference.predictor import Predictor
from sagkit.inference.traces import Trace
from sagkit.languages.table import checked_language
from sagkit.metrics.items import ScoredRow
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.reviewers.repair_reviewer import RepairReviewer
from sagkit.runs.answering import Plan, answer
from sagkit.runs.data import RunData
from sagkit.runs.published import locate_run
from sagkit.runs.run_folder import RunFolder


class Run:
    """Get one from `load_run` or `sagkit.trainers.train`. Its models are loaded on first use.

    `hits`, `rounds` and `threshold` are what validation chose, and `manifest` is the run's `sagkit.json`. Members that
    `docs/python.md` does not list are internal.
    """

    def __init__(self, path: Path, memory: DatasetDict | None = None, server: Server | None = None) -> None:
        self.path, self.folder, self.server = path, RunFolder(path), server
        self.record = self.folder.finished_manifest("inference")
        self.manifest = read_manifest(path, "run")
        self.rows = RunData(self.folder, self.record, memory)
        chosen, self._only_retrieves = self.record.inference, self.record.method == "retriever"
        self.hits, self.rounds, self.threshold = chosen.hits, chosen.rounds, chosen.threshold
        # A caller that knows the weights will not change may set one, to share work among its calls.
        self.cache: Cache | None = None

    @property
    def history(self) -> list[Json]:
        """The lines of `history.jsonl`."""
        return read_json_lines(self.folder.history_file)

    @property
    def data(self) -> DatasetDict:
        """The splits as training saw them. `train` is the retrieval memory."""
        return self.rows.splits

    @cached_property
    def generator(self) -> Generator:
        if self._only_retrieves:
            raise SagkitError(f"{self.path} is a retriever, and has no generator. Give it as --retriever.")
        return open_generator(self.folder.generator, self.record.settings.get("inference_precision"))

    @cached_property
    def repair_reviewer(self) -> RepairReviewer:
        return RepairReviewer.open(self.folder.reviewer)

    @cached_property
    def _reviewer(self) -> TrainedReviewer:
        return TrainedReviewer.open(self.folder.reviewer, lambda: self.generator.model)

    def generate(
        self, sources: str | Sequence[str], *, rounds: int | None = None, hits: int | None = None, **options: Any
    ) -> list[str]:
        """The code for each source. `rounds` and `hits` replace the numbers that validation chose. See `trace`."""
        traces = self.trace(sources, rounds=self.rounds if rounds is None else rounds, hits=hits, **options)
        return [trace.prediction for trace in traces]

    def trace(
        self,
        sources: str | Sequence[str],
        *,
        rounds: int | None = None,
        hits: int | None = None,
        temperature: float | None = None,
        top_p: float = 1.0,
        seed: int = 0,
        candidates: int = 1,
        public_tests: Sequence[Any] | None = None,
        budget: int | None = None,
        resample: bool = False,
        language: str | None = None,
        execute: Execution | None = None,
    ) -> list[Trace]:
        """Every round for each source, or for each of its `candidates` in turn.

        By default all rounds that validation tried are run, and `prediction` is that of the one it chose.

        `public_tests` has the tests of each source, or of the only one. Up to `budget` candidates are then run against
        them, within the limits of `execute`, until one passes. A run that repairs does so, unless asked to `resample`.
        The public test of SQL is the path of a database, on which it must run.
        """
        listed = [sources] if isinstance(sources, str) else list(sources)
        given = [public_tests] if isinstance(sources, str) else public_tests
        given = [None] * len(listed) if given is None else given
        if len(given) != len(listed):
            raise SagkitError(f"There are {len(listed)} sources, and public_tests has tests for {len(given)}.")
        rows = [
            ScoredRow(f"Input {number}", source=source, public_tests=tests)
            for number, (source, tests) in enumerate(zip(listed, given, strict=True), start=1)
        ]
        config, sampling = self.inference_config(rounds, hits), Sampling.asked(temperature, top_p, seed, candidates)
        return self.answer(listed, self.plan(rows, config, sampling, budget, resample, language, execute))

    def plan(
        self,
        rows: Sequence[ScoredRow],
        config: InferenceConfig,
        sampling: Sampling,
        budget: int | None,
        resample: bool,
        language: str | None,
        execute: Execution | None,
    ) -> Plan:
        """For new input. A run whose answers continue their sources has each tested after its source."""
        for row in rows:
            checked_text(row.source, "the source", row.place)
        language = checked_language(language) if language else language_of(self.folder.data_record())
        if any(row.public_tests for row in rows):
            budget = USUAL_BUDGET if budget is None else budget
            if self._continues_source:
                rows = [replace(row, code_prefix=row.code_prefix or row.source) for row in rows]
        return Plan.checked(config, sampling, Budget.asked(budget, resample, rows, language, execute), language)

    @cached_property
    def _continues_source(self) -> bool:
        if self.record.continues_source is not None or self.record.published:
            return bool(self.record.continues_source)
        return continues_source(open_folder(self.folder.data)["train"])

    def answer(self, sources: Sequence[str], plan: Plan) -> list[Trace]:
        predictor = self.predictor(plan.config, plan.sampling)
        with self.server.job() if self.server else nullcontext():
            found = predictor.retrieve(sources, (), plan.config.hits)
            traces = answer(self, predictor, sources, found, plan, self.cache or Cache())
        predictor.warn_truncated(traces)
        return traces

    def signals(self, answers: Sequence[tuple[Trace, str]]) -> list[Signals]:
        """For each code, as an answer to its trace's first prompt."""
        written = [Written(Prompt(trace.source, trace.rounds[0].draft), code) for trace, code in answers]
        reviewer = self.repair_reviewer if self.record.inference.repairs else None
        language = language_of(self.folder.data_record())
        failed = [trace.has_failed(code) for trace, code in answers]
        return signals_of(self.generator, reviewer, language, self.cache or Cache(), written, failed)

    def assess(self, traces: Sequence[Trace], *, candidates: bool = False) -> list[list[Assessment]]:
        """For each trace, the confidence and doubtful spans of its prediction, and then of its other `candidates`.

        Code that was seen to fail a public test has a confidence of 0.
        """
        rows = [[(trace, code) for code in trace.candidates[: None if candidates else 1]] for trace in traces]
        signals = iter(self.signals([answer for row in rows for answer in row]))

        def assessed(trace: Trace, code: str, one: Signals) -> Assessment:
            confidence = 0.0 if trace.has_failed(code) else self.record.calibration.confidence(one)
            return Assessment(code, confidence, one.log_probability, one.doubtful_spans)

        return [[assessed(*answer, next(signals)) for answer in row] for row in rows]

    def inference_config(self, rounds: int | None, hits: int | None, rank: int = 1) -> InferenceConfig:
        """What validation chose, with the user's numbers checked and put in its place."""
        chosen = self.record.inference
        if hits is not None and not 1 <= hits <= MAX_HITS:
            raise SagkitError(f"--hits must be from 1 to {MAX_HITS}, not {hits}.")
        if (hits or 1) > 1 and self.threshold is None:
            raise SagkitError(f"{self.path} has no reviewer to pick among hits. Leave out --hits.")
        if rounds is not None and not 0 <= rounds <= MAX_ROUNDS:
            raise SagkitError(f"--rounds must be from 0 to {MAX_ROUNDS}, not {rounds}.")
        if rank < 1:
            raise SagkitError(f"--retrieval-rank counts from 1, so it cannot be {rank}.")
        if ((rounds and not chosen.repairs) or rank > 1) and not chosen.retriever:
            raise SagkitError(f"{self.path} never read a draft. Leave out --rounds and --retrieval-rank.")
        if rounds and self._only_retrieves:
            raise SagkitError(f"{self.path} is a retriever, and rewrites nothing. Leave out --rounds.")
        answered, last = (self.rounds, chosen.max_rounds) if rounds is None else (rounds, rounds)
        return InferenceConfig(
            hits=hits or self.hits, threshold=self.threshold, rounds=answered, max_rounds=last, repairs=chosen.repairs
        )

    def predictor(self, config: InferenceConfig, sampling: Sampling | None = None) -> Predictor:
        """One with the parts that `config` needs."""
        memory = self.rows.memory if self.record.inference.retriever else None
        reviews = self.threshold is not None and not config.repairs and (config.max_rounds or config.hits > 1)
        is_copy = self._only_retrieves and not (sampling and sampling.temperature)
        drafter = self.server or (None if is_copy else self.generator)
        return Predictor(drafter, memory, self._reviewer if reviews else None, sampling)


def load_run(path: str | Path, *, retrieve_from: Data | None = None, server: Server | None = None) -> Run:
    """Open a run folder, or a pushed run by its Hub id, `owner/name[@revision]`.

    Retrieval searches the train split of `retrieve_from`, if it is given, in place of the run's own.
    A `server` drafts in place of its generator.
    """
    memory = retrieve_from if isinstance(retrieve_from, DatasetDict | None) else load_data(retrieve_from)
    return Run(locate_run(path), memory, server)
