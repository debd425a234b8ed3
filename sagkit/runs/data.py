"""Loading a run's data: from its folder, from the dataset that it was pushed with, or from the user."""

from functools import cached_property

from datasets import DatasetDict

from sagkit.core.errors import SagkitError
from sagkit.core.progress import warn
from sagkit.data.dataset_folder import open_folder
from sagkit.data.loading import load_named
from sagkit.data.schema.answers import answered_rows, require_answers
from sagkit.data.schema.rows import has_answers
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.runs.manifest import RunManifest
from sagkit.runs.published import as_trained
from sagkit.runs.retrieval_memory import open_memory
from sagkit.runs.run_folder import RunFolder


class RunData:
    def __init__(self, folder: RunFolder, manifest: RunManifest, given: DatasetDict | None) -> None:
        self._folder, self._manifest, self._given, self._published = folder, manifest, given, manifest.published

    @property
    def is_local(self) -> bool:
        """Whether the rows can be read without a download."""
        return self._given is not None or not self._published or bool(self._published.memory)

    @property
    def is_available(self) -> bool:
        return self.is_local or bool(self._published and self._published.dataset)

    @cached_property
    def splits(self) -> DatasetDict:
        if self._given is not None:
            data = self._given
        elif not self._published or self._published.memory:
            return open_folder(self._folder.data)
        elif self._published.dataset:
            data = load_named(self._published.dataset)
        else:
            raise SagkitError(
                f"This run was pushed without its training rows, which it retrieves from. Name the data that it "
                f"was trained on ({self._manifest.data.name}) with --retrieve-from DATA."
            )
        if "train" not in data:
            raise SagkitError(f"The memory must have a train split, and it has only {list(data)}.")
        require_answers("retrieval", data["train"])
        same = as_trained(data, self._manifest) if self._published else data
        if same is None:
            warn("The memory is not the rows that this run was trained on, so its output may differ from the card's.")
        data = same or data
        return DatasetDict({**data, "train": answered_rows(data["train"])})

    def adopt(self, data: DatasetDict) -> None:
        """Take `data` as a pushed run's memory, if it has none yet and these are its training rows."""
        if self._given is None and "train" in data and has_answers(data["train"]):
            self._given = as_trained(data, self._manifest)

    @cached_property
    def trained_on(self) -> DatasetDict | None:
        """The data that the run was trained on, or None for a pushed run that does not have it."""
        if not self._published:
            return self.splits if self._given is None else open_folder(self._folder.data)
        if self._given is not None and (same := as_trained(self._given, self._manifest)):
            return same
        if self._published.memory:
            return open_folder(self._folder.data)
        data = load_named(self._published.dataset) if self._published.dataset else None
        return data and (as_trained(data, self._manifest) or data)

    def with_held_out(self) -> DatasetDict:
        """The run's data with its held-out splits, which a pushed memory lacks."""
        data, published = self.trained_on, self._published
        if published and published.dataset and data and set(data) == {"train"}:
            return load_named(published.dataset)
        if not data or set(data) == {"train"}:
            raise SagkitError("A pushed run has no validation or test rows. Name some with --data.")
        return data

    @cached_property
    def memory(self) -> RetrievalMemory:
        kind = self._manifest.inference.retriever
        return open_memory(self._folder, kind, self.splits["train"], reuse_vectors=self._given is None)

    @cached_property
    def baseline_memory(self) -> RetrievalMemory:
        """A BM25 memory, whatever the run's retriever, so that all runs on the same data share one baseline."""
        return RetrievalMemory(self.splits["train"]) if self._folder.retriever.exists() else self.memory
