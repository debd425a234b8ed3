"""The self-augmented generation (SAG) transform, which sets each row's draft to a model's own output."""

from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path, PurePath
from random import Random
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

from datasets import Dataset, DatasetDict
from pydantic import Field, PrivateAttr, field_validator, model_validator

from sagkit.core.errors import SagkitError
from sagkit.core.progress import note, warn
from sagkit.core.store import Store, job_store
from sagkit.data.overlap.draft_leaks import BASIS, OWN, model_inputs, rewritten_basis
from sagkit.data.schema.answers import answer_flags
from sagkit.data.schema.judgements import PASSED
from sagkit.data.schema.record import DatasetRecord, language_of, record_of
from sagkit.data.schema.rows import DRAFT_COLUMNS, cells, column, rows_of, with_columns
from sagkit.data.yields import commonest_skips
from sagkit.execution.checks import Problem
from sagkit.execution.dataset_verifier import DatasetVerifier, SearchVerifier
from sagkit.generators.drafter import Output, Sampling, describe_failures
from sagkit.generators.prompts import Prompt, Task
from sagkit.generators.server import Server
from sagkit.inference.config import MAX_ROUNDS, USUAL_BUDGET
from sagkit.transforms.base import Transform, last_part
from sagkit.transforms.verify import NO_REPLY, OVER_LIMIT, SKIPPED, TOO_LONG, Verify
from sagkit.transforms.voting import MIN_VOTERS

if TYPE_CHECKING:
    from sagkit.transforms.drafting import Drafting

_RECORDED_IF_SET = (
    *("temperature", "top_p", "seed", "candidates"),
    *("budget", "resample", "guided", "skip_answered", "limit"),
)
_DRAFTING_MODES = ("sag", "rag")


class NothingToDraftError(SagkitError):
    """No training row both needs a draft and could have one verified."""


class _RowDrafts(NamedTuple):
    """A row's `outputs`. If it needed a draft and was given none, `origin` says why."""

    outputs: Sequence[Output] = ()
    origin: str | None = None


def repeated(rows: Dataset, count: int) -> Dataset:
    return rows.select([row for row in range(len(rows)) for _ in range(count)]) if count > 1 else rows


class Sag(Transform):
    """Sets `draft` in every split to what a model or a server generates for the row.

    If `Verify` follows it in a `Pipeline`, it skips the training rows that cannot be verified, and drafts again for
    those whose greedy draft fails. A row is repeated for each of its drafts. A run then also retrieves and repairs.

    Args:
        model: A `Generator`, a `Run` or its folder, or a checkpoint's folder or Hub id.
        server: A `Server` that generates in place of a `model`.
        draft_from: "draft" shows the model the source with the row's current draft and masks, and "source" shows it
            only the source.
        origin: The value to write in `draft_origin`.
        precision: "fp32", "bf16" or "auto", for a model that is given by name. A `Generator` has its own.
        temperature: The sampling temperature. The default is greedy decoding, or 0.8 if you ask for several
            `candidates` or a `top_p`.
        top_p: The share of the probability that nucleus sampling keeps.
        seed: The seed of the samples.
        candidates: How many drafts to sample for each training row, which is repeated for each of them.
        budget: With `Verify` after it, the most drafts for a training row. The default is 8.
        resample: Whether to spend the budget on samples alone, and not on repairs or a guided search.
        guided: Whether a failing draft is followed by the answers of a beam search that keeps close to the source,
            before any samples. It learns how close from the training rows that have an answer.
        skip_answered: Whether to draft only for the rows that have no answer.
        limit: The most training rows to try. Those that `Accept` has not yet seen fail go first, in their order, and
            held-out rows get no draft.
    """

    name = "sag"
    needs = ("source",)
    adds = ("draft", "draft_origin", "draft_model", "draft_cut")
    removed_columns = DRAFT_COLUMNS
    paths = ("model",)

    model: Any = None
    server: Server | None = None
    draft_from: Literal["draft", "source"] = "draft"
    origin: str = "generator"
    precision: Literal["auto", "bf16", "fp32"] = "fp32"
    temperature: float | None = None
    top_p: float = 1.0
    seed: int = 0
    candidates: int = 1
    budget: int | None = Field(default=None, ge=1, le=MAX_ROUNDS)
    resample: bool = False
    guided: bool = False
    skip_answered: bool = False
    limit: int | None = Field(default=None, ge=1)
    _verify: Verify | None = PrivateAttr(default=None)

    @model_validator(mode="after")
    def _can_draft(self) -> Self:
        Sampling.asked(self.temperature, self.top_p, self.seed, self.candidates)
        if (self.model is None) == (self.server is None):
            raise SagkitError("The setting sag.model is required, or else sag.server.url, but not both.")
        if self.budget and self.candidates > 1:
            raise SagkitError("A budget stops at a row's first passing draft. Leave out --budget or --candidates.")
        if self.guided and (self.resample or self.candidates > 1):
            raise SagkitError("--resample and --candidates ask for samples alone. Leave them out, or sag.guided.")
        return self

    def recorded_settings(self) -> dict[str, Any]:
        """Return the settings to record. A server's address is left out, since a dataset card may publish them."""
        settings = super().recorded_settings()
        if self.server:
            settings["server"] = {
                "model": self.server.served_model,
                **self.server.model_dump(include={"system", "max_tokens"}),
            }
        else:
            del settings["server"]
        unset = set(_RECORDED_IF_SET) - self.model_fields_set
        return {key: value for key, value in settings.items() if key not in unset}

    def followed_by(self, later: Sequence[Transform]) -> Self:
        following = next((step for step in later if isinstance(step, Verify) or step.name in _DRAFTING_MODES), None)
        if not isinstance(following, Verify):
            return self
        if following.vote and self.candidates < MIN_VOTERS:
            raise SagkitError(f"verify.vote counts a row's samples. Add --candidates, with {MIN_VOTERS} or more.")
        guided = self.model_copy(update={"budget": self.budget or USUAL_BUDGET} if self.candidates == 1 else {})
        guided._verify = following  # noqa: SLF001
        return guided

    @field_validator("model")
    @classmethod
    def _is_model(cls, model: Any) -> Any:
        if not (isinstance(model, str | Path | None) or hasattr(model, "draft") or hasattr(model, "trace")):
            raise ValueError("give a Generator, a run, or a checkpoint's folder or Hub id")
        return model

    def _check_budget(self) -> None:
        if (self.budget or self.resample or self.guided) and not self._verify:
            raise SagkitError("A budget is spent on the rows whose drafts fail. Put --mode verify after --mode sag.")

    def check(self, data: DatasetDict) -> None:
        self._check_budget()
        if self.server:
            self.server.model_name()
        elif isinstance(self.model, str | Path):
            from sagkit.models.checkpoint import loading_errors, read_config
            from sagkit.models.factory import SCRATCH, resolve_checkpoint

            if self.model != SCRATCH:
                with loading_errors(self.model):
                    read_config(resolve_checkpoint(str(self.model)))

    @property
    def _model_name(self) -> str:
        """The name for `draft_model`, which holds no local path."""
        if self.server:
            name = self.server.served_model
            return PurePath(name).name if PurePath(name).is_absolute() or name.startswith((".", "~")) else name
        if isinstance(named := getattr(self.model, "path", self.model), str | Path):
            return last_part(named)
        return last_part(getattr(getattr(self.model, "model", None), "name_or_path", "") or self.origin)

    def _drafting(self, data: DatasetDict, store: Store) -> "Drafting":
        from sagkit.transforms.drafting import Drafting, open_model

        record, train = record_of(data), data.get("train")
        model, run = open_model(self.server or self.model, train, self.precision, whole_run=bool(self._verify))
        is_untuned = isinstance(model, Server) or getattr(model, "is_untuned", False)
        return Drafting(model, Task(record["source_language"], language_of(record), is_untuned), store, run)

    def _asked(self, rows: Dataset, split: str) -> list[int]:
        """The rows that `skip_answered` and `limit` leave."""
        numbers = [at for at, has_answer in enumerate(answer_flags(rows)) if not (self.skip_answered and has_answer)]
        if not self.limit or split != "train":
            return [] if self.limit else numbers
        reasons, drafts, draws = cells(rows, "target_reason"), cells(rows, "judged_drafts"), Random(self.seed)
        # After the new rows come those whose drafts failed, in a random order, and last those that could get none.
        turns = {at: (not drafts[at]) + draws.random() if reasons[at] else -1 for at in numbers}
        return sorted(sorted(numbers, key=turns.__getitem__)[: self.limit])

    def _wanted(
        self, train: Dataset, verifier: DatasetVerifier | None, drafting: "Drafting"
    ) -> tuple[dict[int, Problem | None], dict[int, _RowDrafts]]:
        """The training rows that are worth a draft, and those that are skipped."""
        if not (numbers := self._asked(train, "train")):
            raise NothingToDraftError("Every training row has an answer, so there is nothing left to draft.")
        if count := cells(train, "draft_verdict").count(PASSED):
            warn(f"New drafts will replace {count:,} that have passed. To keep those, put --mode accept first.")
        if not (verifier and self._verify):
            return dict.fromkeys(numbers), {}
        rows = rows_of(train.select(numbers))
        problems, cut = list(map(verifier.problem, rows)), drafting.are_too_long([row["source"] for row in rows])
        reasons = self._verify.skip_reasons(verifier, problems)
        reasons = [why or OVER_LIMIT * is_cut for why, is_cut in zip(reasons, cut, strict=True)]
        if all(reasons):
            which = "training row" + " without an answer" * self.skip_answered
            raise NothingToDraftError(f"No {which} can be verified, so none was drafted: {commonest_skips(reasons)}.")
        if count := sum(map(bool, reasons)):
            first, why = next((at, why) for at, why in zip(numbers, reasons, strict=True) if why)
            example = f"In {cells(train, 'id')[first]}, for example, {why.rstrip('.')}" + "." * (why[-1] != "?")
            note(f"{count:,} of {len(numbers):,} training rows cannot be verified, and get no draft. {example}")
        screened = list(zip(numbers, problems, reasons, cut, strict=True))
        skipped = {at: _RowDrafts(origin=TOO_LONG if is_cut else SKIPPED) for at, _, why, is_cut in screened if why}
        return {at: problem for at, problem, why, _ in screened if not why}, skipped

    def _prompts(self, drafting: "Drafting", rows: Dataset) -> list[Prompt]:
        read = ["source"] if self.draft_from == "source" else {"source", "draft", "mask_spans"} & {*rows.column_names}
        prompts = [Prompt.from_row(row) for row in rows_of(rows.select_columns(list(read)))]
        return drafting.with_hits(prompts) if self.draft_from == "draft" and "draft" not in read else prompts

    def _outputs(self, data: DatasetDict, drafting: "Drafting") -> dict[str, list[_RowDrafts]]:
        """Each row's drafts. A held-out row gets one, which no verdict has chosen."""
        verifier = self._verify.verifier(data, drafting.store) if self._verify else None
        wanted, skipped = self._wanted(data["train"], verifier, drafting) if len(data.get("train", ())) else ({}, {})
        outputs = {}
        sampling = Sampling.asked(self.temperature, self.top_p, self.seed, self.candidates, beams=1)
        for split, rows in data.items():
            numbers = list(wanted if split == "train" else self._asked(rows, split))
            prompts = self._prompts(drafting, rows.select(numbers))
            if split != "train":
                one = Sampling(beams=1) if self.budget else sampling.model_copy(update={"candidates": 1})
                drafts = drafting.sample(prompts, one)
            elif verifier and self.budget:
                problems = SearchVerifier(verifier, list(filter(None, wanted.values())))
                guide = drafting.guide(rows) if self.guided else None
                drafts = drafting.search(prompts, sampling, problems, self.budget, self.resample, guide)
            else:
                drafts = drafting.sample(prompts, sampling)
            by_row = dict(zip(numbers, map(_RowDrafts, drafts), strict=True)) | (skipped if split == "train" else {})
            outputs[str(split)] = [by_row.get(number, _RowDrafts()) for number in range(len(rows))]
        written = [own for rows in outputs.values() for row in rows for own in row.outputs]
        drafting.model.warn_truncated(written, "drafts")
        return outputs

    def _drafted(self, rows: Dataset, by_row: Sequence[_RowDrafts], record: DatasetRecord) -> Dataset:
        """A row for each draft. A row that was skipped, or that the server did not answer, has none."""
        outputs = [row.outputs for row in by_row]
        drafts = [(at, number, own) for at, row in enumerate(outputs) for number, own in enumerate(row or [None], 1)]
        written, name = [own if own and not own.failure else None for *_, own in drafts], self._model_name
        columns: dict[str, list[Any]] = {
            "draft": [own and own.text for own in written],
            "draft_origin": [
                (NO_REPLY if own.failure else self.origin) if own else by_row[at].origin for at, _, own in drafts
            ],
            "draft_model": [own and name for own in written],
            "draft_cut": [bool(own and own.output_cut) for own in written],
        }
        if len(drafts) > len(rows):
            if "id" in rows.column_names:
                ids = column(rows, "id")
                columns["id"] = [ids[at] + f"#{number}" * (len(outputs[at]) > 1) for at, number, _ in drafts]
            rows = rows.select([at for at, _, _ in drafts])
        if self.draft_from == "draft" and "draft" in rows.column_names:
            columns[BASIS] = rewritten_basis(rows, record)
        if self.budget and {"tests", "database", "db_id"} & set(rows.column_names):
            # That a row got a further draft shows what its hidden tests said, which a held-out row must not.
            bases = zip(columns.get(BASIS) or [[]] * len(drafts), drafts, strict=True)
            columns[BASIS] = [[*basis, *[OWN] * (len(outputs[at]) > 1)] for basis, (at, _, _) in bases]
        order = [name for name in rows.column_names if name not in DRAFT_COLUMNS]
        return with_columns(rows, columns, DRAFT_COLUMNS).select_columns(list(dict.fromkeys([*order, *columns])))

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self._check_budget()
        data = model_inputs(data)
        if self._verify:
            self._verify.require_checks(data)
        # A `Generator` that is being trained drafts again every epoch, and its trainer keeps the checkpoints.
        is_resumable = self._verify or not hasattr(self.model, "draft")
        with job_store() if is_resumable else nullcontext(Store()) as store:
            outputs, record = self._outputs(data, self._drafting(data, store)), record_of(data)
            result = DatasetDict({split: self._drafted(rows, outputs[split], record) for split, rows in data.items()})
            _report_failures(data, outputs)
        return result


def _report_failures(data: DatasetDict, outputs: dict[str, list[_RowDrafts]]) -> None:
    """Name the rows for which the server gave no code at all."""
    names, failures = [], []
    for split, rows in data.items():
        for number, (name, (drafts, _)) in enumerate(zip(cells(rows, "id"), outputs[split], strict=True), 1):
            if drafts:
                names.append(f"{split} row {name or number}")
                failures.append(drafts[0].failure if all(own.failure for own in drafts) else "")
    if described := describe_failures(names, failures):
        if all(failures):
            raise SagkitError(described)
        warn(f"{described}\nThese rows' drafts are empty, and their draft_origin is {NO_REPLY!r}.")
