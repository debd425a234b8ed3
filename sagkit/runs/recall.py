"""A run's retrieval memory, searched by the retriever that the run keeps."""

from functools import partial

import numpy as np
from datasets import Dataset

from sagkit.errors import SagkitError, reason
from sagkit.models.embedder import Embedder, Vectors
from sagkit.processes import on_first
from sagkit.retrieval.memory import Memory
from sagkit.retrieval.naming import BM25, dense_retriever, keys_of
from sagkit.runs.folder import RunFolder
from sagkit.storage import new_file


def _save(folder: RunFolder, keys: Vectors) -> None:
    with new_file(folder.vectors) as partial, partial.open("wb") as file:
        np.save(file, keys)


def keep_vectors(folder: RunFolder, train: Dataset, keys: Vectors | None = None) -> None:
    """Embed the memory once, unless its `keys` are to hand, so that using the run does not."""
    if not on_first(folder.vectors.exists):
        keys = keys_of(train, Embedder.open(folder.retriever)) if keys is None else keys
        on_first(partial(_save, folder, keys))


def memory_of(folder: RunFolder, kind: str | None, train: Dataset, *, is_own: bool = True) -> Memory:
    """The kept vectors serve only if `train` `is_own`."""
    if kind in (None, BM25):
        return Memory(train)
    try:
        keys = np.load(folder.vectors) if is_own and folder.vectors.exists() else None
    except (ValueError, EOFError) as error:
        raise SagkitError(f"{folder.vectors} is damaged: {reason(error)}. Delete it; the run works without.") from None
    return Memory(train, dense_retriever(train, Embedder.open(folder.retriever), kind == "hybrid", keys))
