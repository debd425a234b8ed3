"""A run's retrieval memory, searched by the retriever that the run keeps."""

from functools import partial

import numpy as np
from datasets import Dataset

from sagkit.core.errors import SagkitError, reason
from sagkit.core.processes import on_main_process
from sagkit.core.storage import new_file
from sagkit.retrieval.embedder import Embedder, Vectors
from sagkit.retrieval.loading import BM25, dense_retriever, embed_rows
from sagkit.retrieval.memory import RetrievalMemory
from sagkit.runs.run_folder import RunFolder


def _save(folder: RunFolder, keys: Vectors) -> None:
    with new_file(folder.vectors) as partial, partial.open("wb") as file:
        np.save(file, keys)


def save_vectors(folder: RunFolder, train: Dataset, keys: Vectors | None = None) -> None:
    """Embed the training rows, unless their `keys` are given, and save the vectors for inference."""
    if not on_main_process(folder.vectors.exists):
        keys = embed_rows(train, Embedder.open(folder.retriever)) if keys is None else keys
        on_main_process(partial(_save, folder, keys))


def open_memory(folder: RunFolder, kind: str | None, train: Dataset, *, reuse_vectors: bool = True) -> RetrievalMemory:
    """Open a run's retrieval memory. Turn off `reuse_vectors` if `train` is not the run's own training rows."""
    if kind in (None, BM25):
        return RetrievalMemory(train)
    try:
        keys = np.load(folder.vectors) if reuse_vectors and folder.vectors.exists() else None
    except (ValueError, EOFError) as error:
        raise SagkitError(f"{folder.vectors} is damaged: {reason(error)}. Delete it; the run works without.") from None
    return RetrievalMemory(train, dense_retriever(train, Embedder.open(folder.retriever), kind == "hybrid", keys))
