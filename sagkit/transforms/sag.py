"""The self-augmented generation (SAG) transform, which sets each row's draft to a model's own output."""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from random import Random
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from datasets import Dataset, DatasetDict
from pydantic import Field, PrivateAttr, field_validator, model_validator

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.data.overlap.draft_leaks import model_inputs
from sagkit.data.schema.answers import answer_flags
from sagkit.data.schema.judgements import PASSED
from sagkit.data.schema.rows import (
    DRAFT_COLUMNS,
    dataset_of,
    digest_of,
    each_cell,
    each_row,
    selected,
    table_of,
)
from sagkit.data.yields import describe_skips
from sagkit.generators.drafter import Sampling
from sagkit.generators.server import Server
from sagkit.inference.config import MAX_ROUNDS, USUAL_BUDGET
from sagkit.sharding.shard import Tally
from sagkit.transforms.base import Transform, last_part
from sagkit.transforms.sag_shards import WITHIN_LIMIT, DraftShards
from sagkit.transforms.shards import hub_commit, map_shards, settings_key
from sagkit.transforms.verify import NO_REPLY, Verify, database_states
from sagkit.transforms.voting import MIN_VOTERS

_RECORDED_IF_SET = (
    *("temperature", "top_p", "seed", "candidates"),
    *("budget", "resample", "guided", "skip_answered", "limit"),
)
_DRAFTING_MODES = ("sag", "rag")
_SAMPLED_ROWS, _LONGEST_ROWS = 10_000, 100


class NothingToDraftError(SagkitError):
    """No training row both needs a draft and could have one verified."""


def _sample(train: Dataset) -> Dataset:
    """The rows that a model's length limits are fitted to: all of them, or an even spread with the longest ones."""
    texts = train.select_columns([name for name in ("source", "target") if name in train.column_names])
    if len(texts) <= _SAMPLED_ROWS:
        return texts
    numbers = set(range(0, len(texts), -(-len(texts) // _SAMPLED_ROWS)))
    for name in texts.column_names:
        lengths = ((len(text), at) for at, text in enumerate(each_cell(texts, name)))
        numbers |= {at for _, at in heapq.nlargest(_LONGEST_ROWS, lengths)}
    return selected(texts, sorted(numbers))


def _guiding_pairs(train: Dataset) -> Dataset:
    from sagkit.inference.proposers.guided_search import Guide

    guide = Guide.of(train, None, None)
    return dataset_of(pa.table({"source": guide.sources, "target": guide.answers}))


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
        precision: "fp32", "bf16", "int8" or "auto", for a model that is given by name. A `Generator` has its own.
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
    precision: Literal["auto", "bf16", "fp32", "int8"] = "fp32"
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

    def _turns(self, train: Dataset) -> Iterator[tuple[float, int]]:
        """After the new rows come those whose drafts failed, in a random order, and last those that could get none."""
        draws = Random(self.seed)
        for at, row in enumerate(each_row(train, ("target", "target_reason", "judged_drafts"))):
            if not (self.skip_answered and (row.get("target") or "").strip()):
                yield (not row.get("judged_drafts")) + draws.random() if row.get("target_reason") else -1, at

    def _marked(self, train: Dataset) -> Dataset:
        """`train`, with a column that marks the rows within any `limit`."""
        if self.skip_answered and all(answer_flags(train)):
            raise NothingToDraftError("Every training row has an answer, so there is nothing left to draft.")
        if count := sum(verdict == PASSED for verdict in each_cell(train, "draft_verdict")):
            warn(f"New drafts will replace {count:,} that have passed. To keep those, put --mode accept first.")
        if not self.limit:
            return train
        is_within = np.zeros(len(train), bool)
        is_within[[at for _, at in heapq.nsmallest(self.limit, self._turns(train))]] = True
        return dataset_of(table_of(train).append_column(WITHIN_LIMIT, pa.array(is_within)), train.info.description)

    def _key(self, data: DatasetDict, work: DraftShards) -> object:
        model = self.server.fingerprint() if self.server else hub_commit(self.model)
        checks = self._verify and (settings_key(self._verify), database_states(data))
        return model, checks, [rows is not None and digest_of(rows) for rows in (work.sample, work.pairs)]

    def apply(self, data: DatasetDict, dropped: Counter[str]) -> DatasetDict:
        self._check_budget()
        data, sample, pairs = model_inputs(data), None, None
        if self._verify:
            self._verify.require_checks(data)
        if has_train := bool(len(data.get("train", ()))):
            sample = _sample(data["train"]) if isinstance(self.model, str | Path) else None
            pairs = _guiding_pairs(data["train"]) if self.guided else None
            data["train"] = self._marked(data["train"])
        work, result, total = DraftShards(self, self._verify, self._model_name, sample, pairs), DatasetDict(), Tally()
        key, options = partial(self._key, data, work), {"by_source": bool(self._verify), "loads_model": not self.server}
        for split, rows, tally in map_shards(self, data, work, key, uses_store=True, **options):
            if split == "train" and has_train and not tally.total("drafted"):
                which = "training row" + " without an answer" * self.skip_answered
                why = describe_skips(tally.counts["skipped"], tally.examples["skipped"][0])
                raise NothingToDraftError(f"No {which} can be verified, so none was drafted: {why}.")
            result[split] = rows
            total.add(tally)
        _report_failures(total)
        return result


def _report_failures(tally: Tally) -> None:
    """Name the rows for which the server gave no code at all."""
    if failed := tally.total("failed"):
        described = "\n  ".join([f"{failed:,} of {tally.total('drafted'):,} got no answer:", *tally.examples["failed"]])
        if failed == tally.total("drafted"):
            raise SagkitError(described)
        warn(f"{described}\nThese rows' drafts are empty, and their draft_origin is {NO_REPLY!r}.")
