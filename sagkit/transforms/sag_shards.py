"""What the `sag` transform does to one shard: choosing the rows that are worth a draft, and drafting for them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from datasets import Dataset

from sagkit.core.progress import note
from sagkit.core.store import Store, job_store
from sagkit.data.overlap.draft_leaks import BASIS, OWN, rewritten_basis
from sagkit.data.schema.answers import answer_flags
from sagkit.data.schema.record import DatasetRecord, language_of, record_of
from sagkit.data.schema.rows import DRAFT_COLUMNS, cells, column, rows_of, selected, with_columns
from sagkit.data.yields import skip_label
from sagkit.execution.checks import Problem
from sagkit.execution.dataset_verifier import DatasetVerifier, SearchVerifier
from sagkit.generators.drafter import Output, Sampling
from sagkit.generators.prompts import Prompt, Task
from sagkit.generators.server import Server
from sagkit.sharding.shard import Shard, Tally
from sagkit.transforms.verify import NO_REPLY, OVER_LIMIT, SKIPPED, TOO_LONG, Verify

if TYPE_CHECKING:
    from sagkit.transforms.drafting import Drafting
    from sagkit.transforms.sag import Sag

# A passing column, which marks the training rows that `Sag.limit` leaves.
WITHIN_LIMIT = "sagkit within limit"


class _RowDrafts(NamedTuple):
    """A row's `outputs`. If it needed a draft and was given none, `origin` says why."""

    outputs: Sequence[Output] = ()
    origin: str | None = None


@dataclass
class DraftShards:
    """The work on a shard. It loads the model once, and counts the rows that were "drafted", "skipped" and "failed".

    The model's length limits are fitted to the `sample` of training rows, and a guided search learns from the `pairs`.
    """

    sag: "Sag"
    verify: Verify | None
    model_name: str
    sample: Dataset | None
    pairs: Dataset | None
    _drafting: "Drafting | None" = None

    def _opened(self, record: DatasetRecord, store: Store) -> "Drafting":
        from sagkit.transforms.drafting import Drafting, open_model

        if self._drafting is None:
            sag = self.sag
            model, run = open_model(sag.server or sag.model, self.sample, sag.precision, whole_run=bool(self.verify))
            is_untuned = isinstance(model, Server) or getattr(model, "is_untuned", False)
            self._drafting = Drafting(
                model, Task(record["source_language"], language_of(record), is_untuned), Store(), run
            )
        return self._drafting._replace(store=store)

    def _asked(self, rows: Dataset) -> list[int]:
        """The rows that `skip_answered` and `limit` leave."""
        if self.sag.limit:
            return [at for at, is_within in enumerate(cells(rows, WITHIN_LIMIT)) if is_within]
        return [at for at, has_answer in enumerate(answer_flags(rows)) if not (self.sag.skip_answered and has_answer)]

    def _screened(
        self, train: Dataset, verify: Verify, verifier: DatasetVerifier, drafting: "Drafting", tally: Tally
    ) -> tuple[dict[int, Problem], dict[int, _RowDrafts]]:
        """The training rows that are worth a draft, and those that are skipped."""
        rows = rows_of(train.select(numbers := self._asked(train)))
        problems, cut = list(map(verifier.problem, rows)), drafting.are_too_long([row["source"] for row in rows])
        reasons = verify.skip_reasons(verifier, problems)
        reasons = [why or OVER_LIMIT * is_cut for why, is_cut in zip(reasons, cut, strict=True)]
        for why in filter(None, reasons):
            tally.count("skipped", skip_label(why), example=why)
        if 0 < (count := tally.total("skipped")) < len(numbers):
            first, why = next((at, why) for at, why in zip(numbers, reasons, strict=True) if why)
            example = f"In {cells(train, 'id')[first]}, for example, {why.rstrip('.')}" + "." * (why[-1] != "?")
            note(f"{count:,} of {len(numbers):,} training rows cannot be verified, and get no draft. {example}")
        screened = list(zip(numbers, problems, reasons, cut, strict=True))
        skipped = {at: _RowDrafts(origin=TOO_LONG if is_cut else SKIPPED) for at, _, why, is_cut in screened if why}
        return {at: problem for at, problem, why, _ in screened if not why}, skipped

    def _prompts(self, drafting: "Drafting", rows: Dataset) -> list[Prompt]:
        shows_draft = self.sag.draft_from == "draft"
        read = {"source", "draft", "mask_spans"} & {*rows.column_names} if shows_draft else {"source"}
        prompts = [Prompt.from_row(row) for row in rows_of(rows.select_columns(list(read)))]
        return drafting.with_hits(prompts) if shows_draft and "draft" not in read else prompts

    def _outputs(self, shard: Shard, drafting: "Drafting", tally: Tally) -> list[_RowDrafts]:
        """Each row's drafts. A held-out row gets one, which no verdict has chosen."""
        sag, rows, problems, by_row = self.sag, shard.rows, None, dict[int, _RowDrafts]()
        sampling, numbers = Sampling.asked(sag.temperature, sag.top_p, sag.seed, sag.candidates, 1), self._asked(rows)
        if shard.split != "train":
            sampling = Sampling(beams=1) if sag.budget else sampling.model_copy(update={"candidates": 1})
        elif self.verify and numbers:
            verifier = self.verify.verifier(shard.data, drafting.store)
            wanted, by_row = self._screened(rows, self.verify, verifier, drafting, tally)
            numbers, problems = list(wanted), SearchVerifier(verifier, list(wanted.values()))
        prompts = self._prompts(drafting, rows.select(numbers))
        if problems and sag.budget:
            guide = None if self.pairs is None else drafting.guide(self.pairs)
            drafts = drafting.search(prompts, sampling, problems, sag.budget, sag.resample, guide)
        else:
            drafts = drafting.sample(prompts, sampling)
        drafting.model.warn_truncated([own for outputs in drafts for own in outputs], "drafts")
        by_row |= dict(zip(numbers, map(_RowDrafts, drafts), strict=True))
        return [by_row.get(number, _RowDrafts()) for number in range(len(rows))]

    def _drafted(self, rows: Dataset, by_row: Sequence[_RowDrafts], record: DatasetRecord) -> Dataset:
        """A row for each draft. A row that was skipped, or that the server did not answer, has none."""
        outputs, sag = [row.outputs for row in by_row], self.sag
        drafts = [(at, number, own) for at, row in enumerate(outputs) for number, own in enumerate(row or [None], 1)]
        written = [own if own and not own.failure else None for *_, own in drafts]
        columns: dict[str, list[Any]] = {
            "draft": [own and own.text for own in written],
            "draft_origin": [
                (NO_REPLY if own.failure else sag.origin) if own else by_row[at].origin for at, _, own in drafts
            ],
            "draft_model": [own and self.model_name for own in written],
            "draft_cut": [bool(own and own.output_cut) for own in written],
        }
        if len(drafts) > len(rows):
            if "id" in rows.column_names:
                ids = column(rows, "id")
                columns["id"] = [ids[at] + f"#{number}" * (len(outputs[at]) > 1) for at, number, _ in drafts]
            rows = selected(rows, [at for at, _, _ in drafts])
        if sag.draft_from == "draft" and "draft" in rows.column_names:
            columns[BASIS] = rewritten_basis(rows, record)
        if sag.budget and {"tests", "database", "db_id"} & set(rows.column_names):
            # That a row got a further draft shows what its hidden tests said, which a held-out row must not.
            bases = zip(columns.get(BASIS) or [[]] * len(drafts), drafts, strict=True)
            columns[BASIS] = [[*basis, *[OWN] * (len(outputs[at]) > 1)] for basis, (at, _, _) in bases]
        order = [name for name in rows.column_names if name not in (*DRAFT_COLUMNS, WITHIN_LIMIT)]
        return with_columns(rows, columns, DRAFT_COLUMNS).select_columns(list(dict.fromkeys([*order, *columns])))

    def __call__(self, shard: Shard, tally: Tally) -> Dataset:
        record = record_of(shard.data)
        # A `Generator` that is being trained drafts again every epoch, and its trainer keeps the checkpoints.
        is_resumable = self.verify or not hasattr(self.sag.model, "draft")
        with job_store() if is_resumable else nullcontext(Store()) as store:
            by_row = self._outputs(shard, self._opened(record, store), tally)
        for number, (name, (drafts, _)) in enumerate(
            zip(cells(shard.rows, "id"), by_row, strict=True), shard.start + 1
        ):
            tally.count("drafted", amount=bool(drafts))
            tally.is_final &= not any(own.failure for own in drafts)
            if drafts and all(own.failure for own in drafts):
                tally.count("failed", example=f"{shard.split} row {name or number}: {drafts[0].failure}")
        return self._drafted(shard.rows, by_row, record)
