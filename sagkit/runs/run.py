"""Loading a finished training run, and generating code with it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.records import Json
from sagkit.core.storage import read_json_lines, read_manifest
from sagkit.core.store import Store
from sagkit.data.dataset_folder import open_folder
from sagkit.data.loading import Data, load_data
from sagkit.data.schema.record import language_of, languages_of
from sagkit.data.schema.rows import continues_source
from sagkit.data.schema.text import checked_text
from sagkit.execution.rows import ScoredRow
from sagkit.execution.settings import Execution
from sagkit.generators.base import Generator
from sagkit.generators.drafter import Sampling
from sagkit.generators.loading import open_generator
from sagkit.generators.prompts import Prompt, Task
from sagkit.generators.rewriting import PromptCompletion
from sagkit.generators.server import Server
from sagkit.inference.budget import Budget, BudgetOptions
from sagkit.inference.cached_models import CachedDrafter
from sagkit.inference.calibration import Assessment, Signals
from sagkit.inference.confidence import confidence_signals
from sagkit.inference.config import MAX_HITS, MAX_ROUNDS, InferenceConfig
from sagkit.inference.plan import Plan
from sagkit.inference.predictor import Hits, Predictor, TopHit
from sagkit.inference.proposers.guided_search import Guide, search_under
from sagkit.inference.proposers.token_repair import Repair
from sagkit.inference.search import ByTests, Proposer
from sagkit.inference.traces import Round, Trace
from sagkit.languages.table import LANGUAGES
from sagkit.models.checkpoint import read_config
from sagkit.reviewers.mask_reviewer import TrainedReviewer
from sagkit.reviewers.repair_reviewer import RepairReviewer
from sagkit.runs.data import RunData
from sagkit.runs.published import locate_run
from sagkit.runs.run_folder import RunFolder


def _unless_source_is_cut(trace: Trace, generator: Generator) -> Trace:
    """What a model writes for a part of its source is no answer."""
    first, limit = trace.rounds[0], generator.max_input_tokens
    if not (first.input_cut and generator.inputs([{"source": trace.source}])[0].truncated):
        return trace
    failure = f"the source is longer than the model's limit of {limit:,} tokens"
    return replace(trace, rounds=(Round(first.draft, (), "", input_cut=True, failure=failure),))


class Run:
    """A finished run, from `load_run` or `sagkit.trainers.train`. Its models are loaded on first use.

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
        # Calls share their drafts and verdicts if a caller sets this. Otherwise each has a temporary store.
        self.store: Store | None = None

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
        generator = open_generator(self.folder.generator, self.record.settings.get("inference_precision"))
        if self.record.can_raise_output_limit:
            generator.raise_output_limit()
        return generator

    @cached_property
    def _reviewer(self) -> TrainedReviewer:
        return TrainedReviewer.open(self.folder.reviewer, lambda: self.generator.model)

    @cached_property
    def _repair_reviewer(self) -> RepairReviewer | None:
        return RepairReviewer.open(self.folder.reviewer) if self.record.inference.repairs else None

    def generate(
        self, sources: str | Sequence[str], *, rounds: int | None = None, hits: int | None = None, **options: Any
    ) -> list[str]:
        """Write code for each source.

        Args:
            sources: One requirement or source program, or several.
            rounds: How many times to rewrite. The default is what validation chose.
            hits: How many retrieved rows to draft from. The default is what validation chose.
            options: The other keywords of `trace`, for sampling and for public tests.

        Returns:
            The code for each source, or for each of its `candidates` in turn.
        """
        traces = self.trace(sources, rounds=self.inference_config(rounds, hits).rounds, hits=hits, **options)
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
        repair: bool = False,
        verify: bool = False,
        language: str | None = None,
        execute: Execution | None = None,
    ) -> list[Trace]:
        """Write code for each source, and keep every round that led to it.

        Args:
            sources: One requirement or source program, or several.
            rounds: How many times to rewrite. By default every round that validation tried is run, and the
                prediction is that of the round that it chose.
            hits: How many retrieved rows to draft from. The default is what validation chose.
            temperature: The sampling temperature. The default is greedy decoding, or 0.8 if you ask for several
                `candidates` or a `top_p`.
            top_p: The share of the probability that nucleus sampling keeps.
            seed: The seed of the samples.
            candidates: How many answers to sample for each source.
            public_tests: The tests of each source, or of the only one. For SQL, a test is the path of a database on
                which the query must run.
            budget: The most candidates to run against a source's public tests. The default is 8.
            resample: Whether to spend the budget on samples alone, and not on repairs or a guided search.
            repair: Whether to spend it on repairs, though the run has a guided search.
            verify: Whether a translation must also agree with its running source. It needs no public tests.
            language: The language of the answers, or both as in "cpp:python". The default is that of the run's data.
            execute: The limits under which tests run.

        Returns:
            A `Trace` for each source, or for each of its `candidates` in turn.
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
        plan = self.plan(rows, config, sampling, BudgetOptions(budget, resample, repair, verify), language, execute)
        return self.answer(listed, plan)

    def plan(
        self,
        rows: Sequence[ScoredRow],
        config: InferenceConfig,
        sampling: Sampling,
        asked: BudgetOptions,
        language: str | None,
        execute: Execution | None,
    ) -> Plan:
        """Resolve the options for new input. If the run completes its sources, tests run the source plus the answer."""
        for row in rows:
            checked_text(row.source, "the source", row.place)
        languages = languages_of(language, self.folder.data_record())
        if (has_tests := any(row.public_tests for row in rows)) and self._continues_source:
            rows = [replace(row, code_prefix=row.code_prefix or row.source) for row in rows]
        budget = asked.budget(rows, languages, execute, self.store or Store(), is_implied=has_tests)
        return self.checked_plan(config, sampling, budget, languages[1])

    def checked_plan(
        self, config: InferenceConfig, sampling: Sampling, budget: Budget | None, language: str | None
    ) -> Plan:
        guides = bool(budget and not budget.search and self._guide)
        return Plan.checked(config, sampling, budget, language, guides=guides)

    @cached_property
    def _guide(self) -> Guide | None:
        """The pairs for a guided search, if this run translates code with its own generator and has them at hand."""
        record = self.folder.data_record()
        source, target = record["source_language"], language_of(record)
        if self.server or self._only_retrieves or source == target or not {source, target} <= LANGUAGES.keys():
            return None
        if not (self.rows.is_local and self.generator.has_fast_path):
            return None
        return Guide.of(self.data["train"], source, target)

    @cached_property
    def _continues_source(self) -> bool:
        if self.record.continues_source is not None or self.record.published:
            return bool(self.record.continues_source)
        return continues_source(open_folder(self.folder.data)["train"])

    def predictor(self, plan: Plan, store: Store | None) -> Predictor:
        """Return a predictor that loads only the models that `plan` needs."""
        config = plan.config
        is_reviewed = config.threshold is not None and (config.max_rounds or config.hits > 1)
        drafter = self.server or (
            TopHit() if self._only_retrieves and not plan.sampling.temperature else self.generator
        )
        reviewer = self._reviewer if is_reviewed and not self.record.inference.repairs else None
        return Predictor(drafter, reviewer, plan.first_sampling, store, self._task(plan) if self.server else None)

    def _task(self, plan: Plan) -> Task:
        """A server may hold the run's own generator, which needs no instruction, only if that is decoder-only."""
        is_untuned = self._only_retrieves or read_config(self.folder.generator).is_encoder_decoder
        return Task(self.folder.data_record()["source_language"], plan.language, is_untuned)

    def proposer(self, plan: Plan, predictor: Predictor) -> Proposer:
        config, budget, last = plan.config, plan.budget, plan.last_round
        repair = None
        if config.repairs and (plan.proposer == "repair" or config.rounds) and self._repair_reviewer:
            generator = CachedDrafter(self.generator, predictor.drafter.store)
            rounds = (min(config.rounds, last), last) if budget else (last, 0)
            repair = Repair(generator, self._repair_reviewer, plan.language, config.threshold or 1, *rounds)
        if not budget or plan.proposer == "repair":
            return repair or predictor.masking(config.threshold, last)
        guide = self._guide if plan.proposer == "guided" else None
        tested = search_under(guide, predictor.drafter, budget, plan.sampling)
        return ByTests(budget.verifier, tested, repair) if repair else tested

    def retrieve(
        self, sources: Sequence[str], groups: Sequence[str], count: int, *, training: bool = False, rank: int = 1
    ) -> Hits | None:
        """Return `RetrievalMemory.hits`, or None if the run's generator reads no retrieved draft."""
        if not self.record.inference.retriever:
            return None
        return self.rows.memory.hits(sources, groups, count, training=training, rank=rank)

    def answer(self, sources: Sequence[str], plan: Plan, names: Sequence[str] = ()) -> list[Trace]:
        hits, predictor = self.retrieve(sources, (), plan.config.hits), self.predictor(plan, self.store)
        traces = predictor.predict(sources, hits, self.proposer(plan, predictor), plan.verifier, plan.answer_round)
        if isinstance(model := predictor.drafter.model, Generator):
            traces = [_unless_source_is_cut(trace, model) for trace in traces]
        predictor.warn_of_failures(traces, names or [f"Input {number + 1}" for number in range(len(sources))])
        return plan.budget.concluded(traces) if plan.budget else traces

    def signals(self, answers: Sequence[tuple[Trace, str]]) -> list[Signals]:
        """Return the confidence features of each program, scored as an answer to its trace's first prompt."""
        completions = [PromptCompletion(Prompt(trace.source, trace.rounds[0].draft), code) for trace, code in answers]
        generator, language = CachedDrafter(self.generator, self.store), language_of(self.folder.data_record())
        failed = [trace.has_failed(code) for trace, code in answers]
        return confidence_signals(generator, self._repair_reviewer, language, completions, failed)

    def assess(self, traces: Sequence[Trace], *, candidates: bool = False) -> list[list[Assessment]]:
        """Say how far to trust some answers.

        Args:
            traces: What `trace` returned.
            candidates: Whether to assess every program that a trace holds, and not only its prediction.

        Returns:
            For each trace, a list that starts with its prediction. Each entry has the `code`, its `confidence`, the
            generator's `log_probability` and the `doubtful_spans`. Code that was cut or failed a public test gets 0.
        """
        rows = [[(trace, code) for code in trace.candidates[: None if candidates else 1]] for trace in traces]
        signals = iter(self.signals([answer for row in rows for answer in row]))

        def assessed(trace: Trace, code: str, own: Signals) -> Assessment:
            is_cut = bool(trace.faults) and code == trace.prediction
            confidence = 0.0 if is_cut or trace.has_failed(code) else self.record.bounded_calibration.confidence(own)
            return Assessment(code, confidence, own.log_probability, own.doubtful_spans)

        return [[assessed(*answer, next(signals)) for answer in row] for row in rows]

    def inference_config(self, rounds: int | None, hits: int | None, rank: int = 1) -> InferenceConfig:
        """Return the settings that validation chose, overridden by the user's, which are validated."""
        chosen = self.record.inference
        if hits is not None and not 1 <= hits <= MAX_HITS:
            raise SagkitError(f"--hits must be from 1 to {MAX_HITS}, not {hits}.")
        if (hits or 1) > 1 and self.threshold is None:
            raise SagkitError(f"{self.path} has no reviewer to pick among hits. Leave out --hits.")
        if rounds is not None and not 0 <= rounds <= MAX_ROUNDS:
            raise SagkitError(f"--rounds must be from 0 to {MAX_ROUNDS}, not {rounds}.")
        if rank < 1:
            raise SagkitError(f"--retrieval-rank counts from 1, so it cannot be {rank}.")
        if ((rounds and not self._repair_reviewer) or rank > 1) and not chosen.retriever:
            raise SagkitError(f"{self.path} never read a draft. Leave out --rounds and --retrieval-rank.")
        if rounds and self._only_retrieves:
            raise SagkitError(f"{self.path} is a retriever, and rewrites nothing. Leave out --rounds.")
        if self.server and chosen.repairs:
            if rounds:
                raise SagkitError("Only the run's own generator can repair. Leave out --rounds, or --server.")
            chosen, rounds = chosen.model_copy(update={"repairs": False}), 0
        answered, last = (self.rounds, chosen.max_rounds) if rounds is None else (rounds, rounds)
        return chosen.model_copy(
            update={"hits": hits or self.hits, "threshold": self.threshold, "rounds": answered, "max_rounds": last}
        )


def load_run(path: str | Path, *, retrieve_from: Data | None = None, server: Server | None = None) -> Run:
    """Open a finished run. Its models are loaded on first use.

    Args:
        path: A run folder, or the Hub id of a pushed run, as `owner/name[@revision]`.
        retrieve_from: Data whose train split retrieval searches, in place of the run's own.
        server: A server that drafts in place of the run's generator.
    """
    memory = retrieve_from if isinstance(retrieve_from, DatasetDict | None) else load_data(retrieve_from)
    return Run(locate_run(path), memory, server)
