"""Scoring predictions: BLEU, exact match, CodeBLEU and pass@k, with bootstrap intervals and a signature."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.core.records import returns_dict
from sagkit.execution.rows import ScoredRow, references_of, texts_of
from sagkit.execution.settings import Execution, checked_execution
from sagkit.languages.equivalence import is_reference
from sagkit.languages.replies import extract_code
from sagkit.languages.table import LANGUAGE_NAMES, LANGUAGES, checked_languages
from sagkit.metrics.passes import execution_signature, pass_rates, scoring_verifier
from sagkit.metrics.protocols import check_protocol, text_metrics
from sagkit.metrics.results import Scores
from sagkit.metrics.significance import Metric, bootstrap, interval

RESAMPLES = 1000
_MAX_RESAMPLES = 1_000_000


def require_references(rows: Sequence[ScoredRow]) -> None:
    """A gap among a file's references is more likely a shifted row than an empty answer, unless the row has tests."""
    gaps = [row.place for row in rows if not (row.references or row.tests)]
    if gaps and any(row.references for row in rows):
        raise SagkitError(
            f"{gaps[0]} has no reference. Fill it in, or remove the row and its prediction. To score a dataset in "
            "which some rows have no answer, give it as --data."
        )


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:8]


def text_scores(
    predictions: Sequence[str], references: Sequence[Sequence[str]], protocol: str, language: str | None = None
) -> tuple[float | None, float | None]:
    """BLEU and exact match alone, for rows that are already checked. They are None if no row has an answer."""
    if not any(answer.strip() for answers in references for answer in answers):
        return None, None
    metrics = text_metrics(predictions, references, protocol, language)
    return metrics["bleu"].score(), metrics["exact_match"].score()


class Scorer:
    """Scores any number of systems on the same `rows`. The constructor validates all but the predictions."""

    def __init__(
        self,
        rows: Sequence[ScoredRow],
        *,
        protocol: str = "strict",
        language: str | None = None,
        resamples: int = 0,
        seed: int = 0,
        unadjusted: bool = False,
        execute: Execution | None = None,
    ) -> None:
        check_protocol(protocol)
        execute = checked_execution(execute)
        if not (0 <= resamples <= _MAX_RESAMPLES and 0 <= seed < 2**32):
            raise SagkitError(f"--resamples must be from 0 to {_MAX_RESAMPLES:,}, and --seed from 0 to {2**32 - 1:,}.")
        self.protocol, self.resamples, self.seed, self._unadjusted = protocol, resamples, seed, unadjusted
        language = language and checked_languages(language)["target_language"]
        self.language = "java" if execute and execute.aixbench else language
        if (execute or unadjusted) and not self.language:
            raise SagkitError(f"--execute and --unadjusted need --language: {LANGUAGE_NAMES}.")
        self._rows, self.warns = rows, True
        self.has_codebleu = bool(self.language and LANGUAGES[self.language].data_flow)
        # Text metrics count only the rows that have an answer.
        self._answered = [number for number, row in enumerate(rows) if row.references]
        self._references = [self._codes(number, rows[number].references) for number in self._answered]
        if 0 < len(self._answered) < len(rows):
            note(f"{len(rows) - len(self._answered):,} of {len(rows):,} row(s) have no answer to compare a text with.")
        if not (self._references or execute):
            raise SagkitError(
                "The rows have no reference answers. Give --references or --data, or name their column with "
                "--reference-column. Rows that have only tests need --execute."
            )
        self._groups = [row.group or number for number, row in enumerate(rows)]
        self._verifier = scoring_verifier(rows, self.language, execute) if execute and self.language else None

    def _codes(self, row: int, replies: Sequence[str]) -> list[str]:
        request = self._rows[row].request
        return [extract_code(reply, self.language, request) for reply in replies]

    def _for_all_rows(self, metric: Metric) -> Metric:
        """A metric of the answered rows, with no statistics for the others."""
        statistics = np.zeros((len(self._rows), metric.statistics.shape[1]))
        statistics[self._answered] = metric.statistics
        return Metric(statistics, metric.value)

    @property
    def passes(self) -> Callable[[Sequence[str]], list[bool | None]] | None:
        """If tests are run, a function that says whether each row's code passes, with None for an untested row."""
        if (verifier := self._verifier) is None:
            return None
        return lambda codes: [
            verdict.passed if verdict else None
            for verdict in verifier.verify([(row, self._codes(row, [code])[0]) for row, code in enumerate(codes)])
        ]

    def signature(self) -> str:
        counts = {len(row.references) for row in self._rows}
        fields: dict[str, object] = {
            "protocol": self.protocol,
            "rows": len(self._rows),
            "refs": counts.pop() if len(counts) == 1 else "var",
            "data": _digest([[code.strip() for code in row] for row in self._references]),
        }
        if 0 < len(self._answered) < len(self._rows):
            fields["answered"] = len(self._answered)
        if self.language:
            fields["language"] = self.language
        if self.language and self._references and self.has_codebleu:
            from sagkit.metrics.codebleu import codebleu_signature

            fields |= codebleu_signature(self.language)
        if self._verifier:
            fields |= execution_signature(self._verifier)
            listed = (row for row in self._rows if isinstance(row.tests, list))
            if any(test in row.tests for row in listed for test in row.public_tests or ()):
                fields["public"] = "scored"  # A system may have seen tests that score it.
            tests = _digest([(row.tests, row.tolerance, row.task_id) for row in self._rows])
            fields["tests"] = f"{fields['tests']}-{tests}"
        if self.resamples:
            fields |= {"resamples": self.resamples, "groups": len(set(self._groups)), "seed": self.seed}
        return "|".join(f"{key}:{value}" for key, value in {**fields, "sagkit": version("sagkit")}.items())

    def measure(self, samples: Sequence[Sequence[str]]) -> tuple[dict[str, Metric], Scores]:
        """Each metric's statistics by group, and the details that go with the scores."""
        samples = [self._codes(row, replies) for row, replies in enumerate(samples)]
        firsts = [samples[number][0] for number in self._answered]
        metrics = text_metrics(firsts, self._references, self.protocol, self.language) if self._references else {}
        if self.warns and metrics and self.protocol != "strict":
            self._warn_of_false_matches(firsts, metrics["exact_match"])
        details = Scores()
        if self.language and self._references and not self.has_codebleu:
            details.codebleu_note = (
                f"CodeBLEU does not apply to {self.language}, for which sagkit has no data-flow rules."
            )
        elif self.language and self._references:
            from sagkit.metrics.codebleu import codebleu
            from sagkit.metrics.unadjusted import unadjusted

            metrics["codebleu"], details = codebleu(firsts, self._references, self.language)
            if self._unadjusted:
                details.codebleu_unadjusted = unadjusted(firsts, self._references, self.language)
        metrics = {name: self._for_all_rows(measure) for name, measure in metrics.items()}
        if self._verifier:
            passes, details.execution = pass_rates(self._verifier, self._rows, samples)
            metrics |= passes
        return {name: measure.by_group(self._groups) for name, measure in metrics.items()}, details

    def _warn_of_false_matches(self, predictions: Sequence[str], exact_match: Metric) -> None:
        matched = exact_match.statistics[:, 0].nonzero()[0].tolist()
        if rows := [row for row in matched if not is_reference(predictions[row], self._references[row], self.language)]:
            warn(
                f"The protocol {self.protocol} counts {len(rows):,} prediction(s) as exact matches, though they differ "
                "from their references in indentation, quotes or other tokens. --protocol strict tells them apart. "
                f"The first: {self._rows[self._answered[rows[0]]].place}."
            )

    def report(self, metrics: Mapping[str, Metric], details: Scores) -> Scores:
        values = {"bleu": None, "exact_match": None} | {name: measure.score() for name, measure in metrics.items()}
        scores = details.model_copy(update=values)
        if self.resamples:
            drawn = bootstrap(metrics, self.resamples, self.seed)
            scores.intervals = {name: interval(samples) for name, samples in drawn.items()}
        scores.signature = self.signature()
        return scores

    def __call__(self, samples: Sequence[Sequence[str]]) -> Scores:
        return self.report(*self.measure(samples))


@returns_dict
def score(
    predictions: Sequence[str | Sequence[str]],
    references: Sequence[str | Sequence[str]] | None,
    *,
    protocol: str = "strict",
    language: str | None = None,
    resamples: int = 0,
    seed: int = 0,
    unadjusted: bool = False,
    execute: Execution | None = None,
    tests: Sequence[Any] | None = None,
) -> Scores:
    """Score predictions against references, tests or both.

    Args:
        predictions: One for each row. For pass@k, a row may have a list of samples; other metrics use the first.
            The code is taken out of a chat reply's reasoning, prose and fences.
        references: One reference or a list of them for each row, or None if the rows have only tests.
        protocol: How code is tokenized and compared for BLEU and exact match, such as `strict` or `conala`.
        language: The code's programming language. It adds CodeBLEU, and `execute` needs it.
        resamples: The number of bootstrap resamples for 95% intervals, or 0 for no intervals.
        seed: The seed of the bootstrap.
        unadjusted: Also report `codebleu_unadjusted`, which is CodeBLEU as the `codebleu` package computes it.
        execute: Run the predictions against `tests` with these settings, and report pass@k.
        tests: A list for each row, of assertions or of `{"input": ..., "output": ...}` pairs.

    Returns:
        `bleu`, `exact_match`, and where they apply `codebleu` and `pass@1`, each from 0 to 100. `signature` records
        the settings that gave them, and `execution` has each program's verdict.
    """
    if isinstance(predictions, str) or isinstance(references, str):
        raise SagkitError("Give the predictions and the references as lists, with one entry for each row.")
    for name, given in (("references", references), ("rows of tests", tests)):
        if not len(predictions) or (given is not None and len(given) != len(predictions)):
            raise SagkitError(f"Cannot score {len(predictions)} predictions against {len(given or ())} {name}.")
    rows, samples, nothing = [], [], [None] * len(predictions)
    columns = (predictions, nothing if references is None else references, nothing if tests is None else tests)
    for number, (prediction, answers, row_tests) in enumerate(zip(*columns, strict=True), start=1):
        rows.append(ScoredRow(f"Row {number}", references=references_of(answers, f"Row {number}"), tests=row_tests))
        samples.append(texts_of(prediction, "prediction", f"Row {number}") or ("",))
    require_references(rows)
    scorer = Scorer(
        rows,
        protocol=protocol,
        language=language,
        resamples=resamples,
        seed=seed,
        unadjusted=unadjusted,
        execute=execute,
    )
    return scorer(samples)
