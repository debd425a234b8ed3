"""The snapshot queue of SAG: the generator's own drafts of the training rows, from its last few epochs."""

import hashlib
import json
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypedDict

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import Dataset, DatasetDict, concatenate_datasets
from pydantic import BeforeValidator, PositiveInt, PrivateAttr, model_validator

from sagkit.core.errors import SagkitError
from sagkit.core.jobs import job
from sagkit.core.settings import Configured, Settings, Share
from sagkit.core.storage import check_stamp, new_file, parse_stamped, stamp
from sagkit.data.readers.formats import read_parquet
from sagkit.data.schema.answers import answered_rows, require_answers
from sagkit.data.schema.rows import DRAFT_COLUMNS, REVIEW_COLUMNS, TYPES, column, with_columns
from sagkit.data.splits import sample
from sagkit.generators.drafter import Sampling
from sagkit.languages.masks import mask_spans
from sagkit.transforms.review import Review
from sagkit.transforms.sag import Sag

if TYPE_CHECKING:
    from sagkit.generators.base import Generator

_STORED = ("id", "draft", "mask_spans")


def repeated(rows: Dataset, count: int) -> Dataset:
    return rows.select([row for row in range(len(rows)) for _ in range(count)]) if count > 1 else rows


class QueueSettings(Settings):
    # TOML has no null, so a recipe spells it out.
    size: Annotated[PositiveInt | None, BeforeValidator(lambda size: None if size == "unbounded" else size)] = 3
    rows: PositiveInt | None = None
    draft_from: Literal["retrieval", "source", "previous"] = "retrieval"
    masked: bool = True
    whole_rate: Share = 0.2
    miss_rate: Share = 0.2
    false_mask_rate: Share = 0.05
    temperature: float | None = None
    top_p: float = 1.0
    candidates: int = 1

    @model_validator(mode="after")
    def _can_sample(self) -> Self:
        Sampling.asked(self.temperature, self.top_p, 0, self.candidates)
        return self


class _Snapshot(TypedDict):
    epoch: int
    digest: str
    id: list[str]
    draft: list[str]
    mask_spans: list[Any]


def _digest(rows: Dataset) -> str:
    return hashlib.sha256(json.dumps([column(rows, name) for name in ("source", "target")]).encode()).hexdigest()


def _index_by_id(rows: Dataset) -> dict[str, int]:
    places = {name: place for place, name in enumerate(column(rows, "id"))} if "id" in rows.column_names else {}
    if not places or len(places) < len(rows):
        raise SagkitError("The queue needs the training rows, each once and with its id, as load_data gives them.")
    return places


def _training_rows(rows: Dataset) -> Dataset:
    require_answers("the queue", rows)
    return answered_rows(rows)


def _joined(rows: Dataset, snapshot: _Snapshot) -> Dataset:
    places = _index_by_id(rows)
    chosen = rows.select([places[name] for name in snapshot["id"] if name in places])
    if _digest(chosen) != snapshot["digest"]:
        raise SagkitError("The queue's snapshots were drafted from other rows. Pass those, or start a new queue.")
    columns = {
        "draft": snapshot["draft"],
        "draft_origin": [f"epoch:{snapshot['epoch']}"] * len(chosen),
        "mask_spans": snapshot["mask_spans"],
    }
    return with_columns(chosen, columns, drop=DRAFT_COLUMNS)


class SnapshotQueue(QueueSettings, Configured):
    """Adds self-augmented generation (SAG) to any training loop, by queueing the generator's own recent drafts.

    In each epoch, train on `dataset(rows)` and then call `snapshot(generator, rows)`. Both leave out the rows that
    have no answer.

    Args:
        size: How many snapshots to keep. None keeps them all.
        rows: How many training rows to sample for each snapshot. The default is all of them.
        draft_from: What the generator sees besides the source: the row's own draft ("retrieval"), nothing ("source"),
            or its draft from the last snapshot ("previous").
        masked: Whether to mask the drafts' wrong tokens. Leave it on only if drafts are masked at inference too.
        whole_rate: The share of drafts that stay unmasked.
        miss_rate: The probability that a wrong token is not masked.
        false_mask_rate: The probability that a right token is masked.
        temperature: The sampling temperature. The default is greedy decoding, or 0.8 if you ask for several
            `candidates` or a `top_p`.
        top_p: The share of the probability that nucleus sampling keeps.
        candidates: How many drafts to sample for each row.
        seed: The seed of the chosen rows, the samples and the mask noise.
    """

    name = "queue"

    seed: int = 0
    _snapshots: list[_Snapshot] = PrivateAttr(default_factory=list)

    def __len__(self) -> int:
        return len(self._snapshots)

    @property
    def epochs(self) -> list[int]:
        """The epochs whose snapshots are in the queue, oldest first, counted from 1."""
        return [snapshot["epoch"] for snapshot in self._snapshots]

    def epoch_sizes(self, rows: int, epochs: int) -> list[int]:
        """Return the length of `dataset` in each of `epochs`, given how many training `rows` have an answer."""
        snapshot = min(rows, self.rows or rows) * self.candidates
        return [rows + snapshot * min(epoch, self.size or epoch) for epoch in range(epochs)]

    def dataset(self, rows: Dataset) -> Dataset:
        """Return an epoch's data: the training `rows` with no masks, then again with each snapshot's masked drafts."""
        rows = _training_rows(rows)
        given = {
            name: column(rows, name) if name in rows.column_names else [None] * len(rows)
            for name in ("draft", "draft_origin")
        }
        fixed = with_columns(rows, {**given, "mask_spans": [[]] * len(rows)}, drop=DRAFT_COLUMNS)
        return concatenate_datasets([fixed, *(_joined(rows, snapshot) for snapshot in self._snapshots)])

    def snapshot(self, generator: "Generator", rows: Dataset) -> Dataset:
        """Generate drafts of the training rows and enqueue them, dropping the oldest snapshot if the queue is full.

        Args:
            generator: The generator that is being trained.
            rows: The training split, in which each row has a distinct `id`.

        Returns:
            The rows that were drafted, with their new drafts and masks.
        """
        _index_by_id(rows)
        rows = _training_rows(rows)
        epoch = max(self.epochs, default=0) + 1
        chosen = sample(rows, self.rows, f"{self.seed}:{epoch}")
        sampling = self.model_dump(include={"temperature", "top_p", "candidates"})
        drafting = Sag(model=generator, seed=random.Random(f"{self.seed}:{epoch}").getrandbits(32), **sampling)
        data = drafting(DatasetDict(train=self._prompts(chosen)))
        chosen = repeated(chosen, self.candidates)
        ids, drafts = column(chosen, "id"), column(data["train"], "draft")
        spans: list[Any] = [[] for _ in ids]
        if self.masked:
            with job(is_separate=True):  # Otherwise every epoch's shards would stay until training has ended.
                labels = column(Review()(data)["train"], "draft_labels")
            spans = [
                self._noisy_spans(epoch, *row) for row in zip(column(data["train"], "id"), drafts, labels, strict=True)
            ]
        snapshot = _Snapshot(epoch=epoch, digest=_digest(chosen), id=ids, draft=drafts, mask_spans=spans)
        self._snapshots = [*self._snapshots, snapshot][-(self.size or epoch) :]
        return _joined(rows, snapshot)

    def _prompts(self, rows: Dataset) -> Dataset:
        """Return the rows to draft from. Masks are removed, because they are computed from the answers."""
        if self.draft_from == "source":
            return with_columns(rows, {}, drop=DRAFT_COLUMNS)
        given = column(rows, "draft") if "draft" in rows.column_names else [None] * len(rows)
        if self.draft_from == "previous" and self._snapshots:
            last = dict(zip(self._snapshots[-1]["id"], self._snapshots[-1]["draft"], strict=True))
            given = list(map(last.get, column(rows, "id"), given))
        return with_columns(rows, {"draft": given}, drop=REVIEW_COLUMNS)

    def _noisy_spans(self, epoch: int, row_id: str, draft: str, labels: Sequence[int]) -> list[list[int]]:
        """Return masks with label noise like a learned reviewer's, so the generator does not trust them blindly."""
        rng = random.Random(f"{self.seed}:{epoch}:{row_id}")
        if rng.random() < self.whole_rate:
            return []
        noisy = [label ^ (rng.random() < (self.false_mask_rate if label else self.miss_rate)) for label in labels]
        return [list(span) for span in mask_spans(draft, noisy)]

    def state_dict(self) -> dict[str, Any]:
        """Return the snapshots as plain values, as `Accelerator.register_for_checkpointing` expects."""
        return {**stamp("queue"), "snapshots": list(self._snapshots)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore the snapshots from the `state` that `state_dict` returned, keeping the newest that fit."""
        check_stamp(state.get("kind", "queue"), state.get("format_version", 1), "queue", "The state")
        self._snapshots = list(state["snapshots"][-self.size :] if self.size else state["snapshots"])

    def save(self, path: str | Path) -> None:
        """Write the settings and the snapshots atomically, to the Parquet file `path`."""
        snapshots: Sequence[Mapping[str, Any]] = self._snapshots
        columns = {
            name: pa.array([value for snapshot in snapshots for value in snapshot[name]], TYPES[name])
            for name in _STORED
        }
        index = [{"epoch": entry["epoch"], "digest": entry["digest"], "rows": len(entry["id"])} for entry in snapshots]
        header = json.dumps({**stamp("queue"), "settings": self.model_dump(), "snapshots": index})
        with new_file(Path(path)) as partial:
            pq.write_table(pa.table(columns, metadata={"sagkit": header}), partial)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read a queue, with its settings and snapshots, from the `path` that `save` wrote."""
        table = read_parquet(Path(path), str(path))
        header = parse_stamped((table.schema.metadata or {}).get(b"sagkit", b"{}"), "queue", Path(path))
        snapshots, start = [], 0
        for entry in header["snapshots"]:
            count = entry.pop("rows")
            snapshots.append({**entry, **table.slice(start, count).to_pydict()})
            start += count
        queue = cls(**header["settings"])
        queue.load_state_dict({"snapshots": snapshots})
        return queue
