"""The base class of training methods, which handles the data, logging, validation and final evaluation."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from datasets import Dataset, DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.processes import on_main_process, rank_and_world_size
from sagkit.core.progress import note, warn
from sagkit.core.storage import write_json_lines
from sagkit.core.store import Store
from sagkit.data.dataset_folder import open_folder
from sagkit.data.overlap.split_comparison import held_out
from sagkit.data.schema.answers import answer_flags
from sagkit.data.schema.columns import DATABASE_COLUMNS, folded
from sagkit.data.schema.record import language_of, record_of
from sagkit.data.schema.rows import column, continues_source, each_cell, has_answers, selected
from sagkit.data.schema.text import source_key
from sagkit.data.splits import sample
from sagkit.data.texts import Texts
from sagkit.execution.settings import Execution
from sagkit.execution.verdicts import Verdict
from sagkit.execution.verifier import TestVerifier
from sagkit.inference.calibration import Calibration
from sagkit.inference.config import InferenceConfig
from sagkit.inference.round_scores import Passes, scored_code
from sagkit.languages.form import SourceForm
from sagkit.languages.table import LANGUAGES
from sagkit.metrics.protocols import text_metrics
from sagkit.metrics.scoring import text_scores
from sagkit.retrieval.loading import BM25, retriever_kind
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.runs.comparison import scored_rows, scoring_columns
from sagkit.runs.evaluation import evaluate, prediction_rows
from sagkit.runs.manifest import Evaluation, HistoryEntry
from sagkit.runs.retrieval_memory import open_memory, save_vectors
from sagkit.runs.run import Run
from sagkit.runs.run_folder import RunFolder
from sagkit.trainers.loop.tracking import Trackers
from sagkit.trainers.setup.settings import RunSettings
from sagkit.trainers.stages.selection import ValidationMetric
from sagkit.transforms.rag import with_hits


def open_store(path: Path) -> Store:
    """Open the cache. Under a launcher it is temporary, since every process must miss the same keys."""
    return Store(path if rank_and_world_size()[1] == 1 else None)


class BaseTrainer(ABC):
    """The base of all methods. `train` holds the training rows, with retrieved drafts if the method `retrieves`."""

    retrieves: ClassVar[bool] = False
    reviews: ClassVar[bool] = False
    reads_unanswered: ClassVar[bool] = False  # Whether the run's data keeps the training rows that have no answer.
    settings_class: ClassVar[type[RunSettings]] = RunSettings
    base_recipe: ClassVar[str | None] = None  # A shipped recipe that all other settings override.

    def __init__(self, folder: RunFolder, settings: RunSettings) -> None:
        self._started = time.monotonic() - max((entry.seconds for entry in folder.history()), default=0)
        self.folder, self.settings = folder, settings
        self._manifest, self._data = folder.manifest(), open_folder(folder.data)
        self.protocol: str = record_of(self._data)["protocol"]
        self.has_drafts = self.reads_drafts(settings)
        kind = retriever_kind(settings.retriever.name, settings.retriever.hybrid) if self.has_drafts else None
        self.language = language_of(record_of(self._data))
        self.retrieval_memory = self._retrieve(kind) if kind else None
        self.train: Dataset = self._data["train"]
        if too_long := self._manifest.data.too_long:
            self.train = selected(self.train, np.delete(np.arange(len(self.train)), too_long))
        self.validation = self._unseen_validation(self._judgeable(self._data["validation"]))
        if "test" in self._data:
            self.verifier_for(self._data["test"])  # Faulty tests are named now, and not after hours of training.
        self.inference = InferenceConfig(retriever=kind, hits=1, threshold=None, rounds=0, max_rounds=0)
        self._trackers = Trackers(folder, settings)

    @classmethod
    def for_settings(cls, settings: RunSettings) -> type["BaseTrainer"]:
        """The trainer that runs this method under these settings."""
        return cls

    @classmethod
    def reads_drafts(cls, settings: RunSettings) -> bool:
        """Whether the generator is shown a retrieved draft under these settings."""
        return cls.retrieves

    @classmethod
    @abstractmethod
    def save_initial_models(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> int:
        """Put the models that training starts from in a new run's folder. Returns the main one's parameter count."""

    @classmethod
    def rows_too_long(cls, folder: RunFolder, settings: RunSettings, train: Dataset) -> list[int]:
        """Return the numbers of the rows that the initial model cannot read whole, and refuse if they are many."""
        return []

    @abstractmethod
    def fit(self) -> None:
        """Train the models. It is called again when an interrupted run is resumed."""

    def _retrieve(self, kind: str) -> RetrievalMemory:
        if kind != BM25:
            save_vectors(self.folder, self._data["train"])
        memory = open_memory(self.folder, kind, self._data["train"])
        self._data = with_hits(self._data, memory)
        if kind != BM25:
            # The report loads no model, and so could not find these drafts again.
            on_main_process(partial(self.folder.save_snapshot, 0, self._data["train"]))
        return memory

    def _judgeable(self, validation: Dataset) -> Dataset:
        """Return the validation rows that have an answer, or else tests that can stand in for one."""
        answered = answer_flags(validation)
        if all(answered):
            return validation
        tests = self.verifier_for(validation)
        kept = [row for row, has_answer in enumerate(answered) if has_answer or (tests and tests.has_tests(row))]
        if blank := len(validation) - len(kept):
            note(f"{blank:,} of {len(validation):,} validation rows have no answer, and choose nothing.")
        return validation.select(kept)

    def _unseen_validation(self, validation: Dataset) -> Dataset:
        """Return the validation rows for model selection: those whose source this run and its ancestors never saw."""
        known = filter(None, [self._data["train"], self.folder.ancestors_rows()])
        keys = list(map(source_key, column(validation, "source")))
        seen = set(keys).intersection(source_key(source) for rows in known for source in each_cell(rows, "source"))
        unseen = [index for index, key in enumerate(keys) if key not in seen]
        if leaked := len(validation) - len(unseen):
            warn(f"{leaked} of {len(validation)} validation rows are also in train, and choose nothing.")
        return sample(validation.select(unseen), self.settings.selection.rows, self.settings.seed)

    @cached_property
    def store(self) -> Store:
        """The cache of the trained generator's drafts and of test verdicts. It is kept with the checkpoints."""
        return open_store(self.folder.checkpoints / "cache.sqlite")

    @property
    def _execution(self) -> Execution:
        """Rows without sound tests do not stop a run. Every pass rate says how many of them it leaves out."""
        return Execution(timeout=self.settings.selection.timeout, skip_untested=True)

    def verifier_for(self, rows: Dataset) -> TestVerifier | None:
        """Return a verifier for the rows' tests, or None if they have none that can be run here."""
        selection = self.settings.selection
        test_columns = [
            name
            for name in rows.column_names
            if (folded(name) in DATABASE_COLUMNS if self.language == "sql" else name == "tests")
        ]
        if selection.metric not in ("auto", "pass_rate") or not any(any(column(rows, name)) for name in test_columns):
            return None
        try:
            items = scored_rows(DatasetDict(train=rows), "train")
            tests = TestVerifier(items, self.language, self._execution, self.store)
        except SagkitError as error:
            warn(f"The rows' tests are not run, so their references judge drafts. {error}")
            return None
        return tests if any(map(tests.has_tests, range(len(rows)))) else None

    @cached_property
    def _validation_passes(self) -> Passes | None:
        if (tests := self.verifier_for(self.validation)) is None:
            return None
        if (tested := sum(map(tests.has_tests, range(len(self.validation))))) < len(self.validation):
            note(f"Validation's pass rate covers the {tested:,} of its {len(self.validation):,} rows that have tests.")
        return lambda codes: [verdict.passed if verdict else None for verdict in tests.verify(list(enumerate(codes)))]

    @property
    def epoch_metric(self) -> str:
        """The name of the metric that ranks the epochs."""
        asked = self.settings.selection.metric
        if asked == "pass_rate" and not self._validation_passes:
            raise SagkitError("selection.metric is pass_rate, and no validation row has tests that can be run here.")
        return self.validation_metric().name if asked == "auto" else asked

    def validation_metric(self, *, by_exact_match: bool = False) -> ValidationMetric:
        metric = self.settings.selection.metric
        text = "exact_match" if metric == "exact_match" or (by_exact_match and metric != "bleu") else "bleu"
        passes = self._validation_passes
        references, groups = (column(self.validation, name) for name in ("references", "group"))
        name = "pass_rate" if passes else text
        return ValidationMetric(references, self.protocol, passes, name, self.language, groups)

    def _score_training_drafts(self, entry: HistoryEntry, rows: Dataset) -> None:
        drafts, references = column(rows, "draft"), column(rows, "references")
        entry.train_bleu, entry.train_exact_match = text_scores(drafts, references, self.protocol, self.language)

    def _score_validation(self, entry: HistoryEntry, code: Sequence[str]) -> None:
        if has_answers(self.validation):
            references = column(self.validation, "references")
            entry.validation_bleu, entry.validation_exact_match = text_scores(
                code, references, self.protocol, self.language
            )

    def _save_manifest(self) -> None:
        on_main_process(partial(self.folder.save_manifest, self._manifest))

    def log_entry(self, entry: HistoryEntry, *, quiet: bool = False, suffix: str = "") -> None:
        """Send an entry to the trackers, the history and the terminal."""
        self._trackers.log(entry)
        entry.seconds = round(time.monotonic() - self._started, 1)
        on_main_process(partial(self.folder.log, entry))
        shown = [
            f"{key.replace('_', ' ')} {value:.{3 if 'loss' in key else 1}f}"
            for key, value in entry.as_dict().items()
            if key.endswith(("loss", "bleu", "exact_match", "pass_rate"))
        ]
        if shown and not quiet:
            minutes, seconds = divmod(int(entry.seconds), 60)
            name = f"{entry.stage} {entry.epoch}" if entry.epoch or entry.stage == "round" else entry.stage
            note(f"[{minutes}:{seconds:02d}] {name}: {', '.join(shown)}{suffix}")

    def _calibrate(self, run: Run) -> None:
        """Fit the confidence calibration on the stored validation predictions."""
        stored = {row.trace.source: row.trace for row in self.folder.stored_predictions("validation")}
        traces, passes = [stored[source] for source in column(self.validation, "source")], self._validation_passes
        codes = [scored_code(trace.after(trace.answer_round)) for trace in traces]
        references = column(self.validation, "references")
        rows = text_metrics(codes, references, self.protocol, self.language)["exact_match"].statistics
        right = passes(codes) if passes else [bool(row[0]) for row in rows]
        # An empty or cut answer gets no confidence whatever the fit, so it has nothing to teach it.
        known = [
            (trace, label)
            for trace, code, label in zip(traces, codes, right, strict=True)
            if label is not None and code.strip()
        ]
        signals = run.signals([(trace, trace.prediction) for trace, _ in known])
        self._manifest.calibration = Calibration.fitted(signals, [label for _, label in known], by_tests=bool(passes))

    def _evaluate(self, run: Run, split: str) -> Evaluation | None:
        """Evaluate a split by its answers, and by any tests that can be run. With neither, it is None."""
        if self._manifest.method != "retriever" and self.verifier_for(self._data[split]):
            try:
                return evaluate.typed(run, split=split, execute=self._execution)
            except SagkitError as error:
                warn(f"The {split} rows get no pass@1. {error}")
        return evaluate.typed(run, split=split) if has_answers(self._data[split]) else None

    def finish(self) -> None:
        """Score the run with its models reloaded from the folder, so that the recorded figures are those users get."""
        self._manifest.inference = self.inference
        self._save_manifest()
        run, scores = Run(self.folder.path), {}
        run.store = self.store
        if self.retrieval_memory:
            run.rows.memory = self.retrieval_memory
        for split in held_out(self._data):
            if (result := self._evaluate(run, split)) is None:
                note(f"The {split} rows have no reference answers, so their predictions are written and not scored.")
                rows = prediction_rows(
                    scoring_columns(self._data, split), run.trace(column(self._data[split], "source"))
                )
                on_main_process(partial(write_json_lines, self.folder.predictions(split), rows))
            else:
                scores[split] = result
                on_main_process(partial(write_json_lines, self.folder.predictions(split), result.pop_predictions()))
                if result.execution:  # A manifest may be published, and an error's message may quote the data.
                    result.execution.verdicts = [
                        [Verdict(sample.verdict) for sample in row] for row in result.execution.verdicts
                    ]
                self._trackers.log(HistoryEntry(stage=split), bleu=result.bleu, exact_match=result.exact_match)
        if "validation" in scores and len(self.validation) and self._manifest.method != "retriever":
            self._calibrate(run)
        if (language := record_of(self._data)["source_language"]) in LANGUAGES and LANGUAGES[language].nodes:
            self._manifest.source_form = SourceForm.of(Texts.of_column(self._data["train"], "source"), language)
        self._manifest.continues_source = continues_source(self._data["train"])
        self._trackers.finish()
        self._manifest.scores, self._manifest.seconds = scores, round(time.monotonic() - self._started, 1)
        self._save_manifest()
